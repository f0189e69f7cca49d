/* A few frames of each file, on which the labels are compared with a scout's predictions. */
#pragma once
#include "prepare/dataset.h"

/* Sums over the components of a label l and its prediction p. */
typedef struct {
  double ll, lp, pp;
} products;

/* Does nothing if one of the two is NaN. */
void add_product(products *sums, double label, double predicted);
double correlation(products sums);

typedef struct {
  entry entry;
  bool is_like_next; /* of one formula, and close enough to be compared */
  /* Per atom. Predictions have a unit and a sign of their own, the same for all labels. */
  struct {
    double energy, virial[6];
  } label, predicted;
  products fitted;  /* of the label that the scout was fitted to */
  double stiffness; /* how much the predicted forces resist a small displacement */
  bool is_learned;  /* the scout reproduces the label that it was fitted to */
} sampled_frame;

typedef struct {
  sampled_frame *at;
  long count;
} sample;

/* As many frames as have about this many atoms, from every file, and with like frames side by side. The
 * caller frees a sample. */
sample draw_sample(const dataset *data, frame_set frames, double atoms);
void note_labels(const dataset *data, sample s, bool uses_energies, bool uses_virials);
sample subsample(sample s, bool (*is_wanted)(const sampled_frame *x, int source), int source);
/* Symmetric frames have few different forces, with which a scout can agree by chance. */
bool has_many_forces(const frame *f);
/* Takes the first frames off `rest`, as far as they are from one file. */
frame_set next_file(frame_set *rest);
