/* From files to a potential that is ready to train. Ranks divide each pass over the data. */
#pragma once
#include "prepare/dataset.h"

enum { N_NUMBERS = MLIP_MAX_ATOMIC_NUMBER + 1 };

/* Of the training data. Arrays are by atomic number. */
typedef struct {
  double atoms[N_NUMBERS], replayed_atoms[N_NUMBERS];
  bool is_given[N_NUMBERS]; /* its reference energy, which its lone atom must then have */
  double reference[N_NUMBERS];
  double charge[2], multiplicity[2]; /* least and greatest */
  double force_scale;                /* their root mean square; 0 without forces */
  bool needs_forces;                 /* some label is a force or a virial */
  bool is_periodic;                  /* some frame */

  /* The potential's elements, and what the survey finds for them. */
  int n_elements, atomic_numbers[MLIP_MAX_ATOMIC_NUMBER];
  double *shortest; /* by pair; the cutoff for one that never met */
  double neighbours;
} statistics;

/* census.c: completes the entries, says what the files hold, and takes the isolated atoms out. */
void take_census(dataset *data, const train_settings *settings, statistics *s);

/* split.c */
void report_duplicates(dataset *data);
void hold_out(dataset *data, const train_settings *settings, const statistics *s);

/* survey.c */
double choose_cutoff(const dataset *data, const statistics *s, double neighbours);
void survey_distances(dataset *data, statistics *s, double cutoff);

/* references.c: by least squares, for what `parent` leaves unexplained if there is one. Reports outliers. */
void fit_references(dataset *data, statistics *s, const evaluator *parent);
double energy_spread(const dataset *data); /* the root mean square of the residuals */

/* potential.c */
typedef struct {
  train_settings settings; /* with the defaults that follow from the data */
  dataset data;
  statistics stats;
  mlip_potential *parent; /* with --init: with the settings, elements and references to start from */
  json_t *digests;        /* of all inputs, by their name in a message */
} preparation;

void prepare(preparation *p, const train_settings *settings);
mlip_potential *starting_potential(const preparation *p, int seed);
/* Where the weights have the parameter `shift`, which every model adds to the atoms of each element. */
size_t shift_offset(const mlip_potential *potential);
