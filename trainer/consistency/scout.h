/* A scout is a tiny potential, fitted for a moment to one kind of derivative in a sample of the frames. What
 * it then predicts for the other labels is what they must be, but for its own errors. */
#pragma once
#include "prepare/dataset.h"

/* Sums over the components of a label l and its prediction p. */
typedef struct {
  double ll, lp, pp;
} products;

typedef struct {
  entry entry;
  bool is_like_next; /* of one formula, and close enough to be compared */
  /* Per atom. Predictions have a unit and a sign of their own, the same for all labels. */
  struct {
    double energy, virial[6];
  } label, predicted;
  products taught; /* of the label that the scout was fitted to */
  double
      stiffness; /* how the predicted forces resist a small shake; the truth does, where atoms are bonded */
  bool is_understood; /* the scout has learned that label */
} specimen;

typedef struct {
  specimen *at;
  long count;
} sample;

/* sample.c: as many frames as have about this many atoms, from every file, and with like frames side by side.
 * The caller frees a sample. */
sample draw_sample(const dataset *data, frame_set frames, double atoms);
void note_labels(const dataset *data, sample s, bool uses_energies, bool uses_virials);
sample subsample(sample s, bool (*is_wanted)(const specimen *x, int source), int source);
/* Symmetric frames have few different forces, with which a scout can agree by chance. */
bool has_many_forces(const frame *f);
/* Takes the first frames off `rest`, as far as they are from one file. */
frame_set next_file(frame_set *rest);

/* Fits a scout to the FORCES or the VIRIAL, in steps that have `work` atoms in all, and fills in the
 * specimens. Returns false if there is nothing to fit. */
bool send_scout(const dataset *data, sample s, label teacher, double work, int seed);

/* Unless one of the two is NaN. */
void add_product(products *sums, double label, double predicted);
double correlation(products sums);
