/* How a potential does on a set of frames. Ranks divide the work, and all get the result. */
#pragma once
#include "errors.h"
#include "prepare/prepare.h"

enum { SAMPLES = 1500, N_WORST = 10 };

typedef struct {
  long n_frames;
  error_table table;
  error_sum by_element[N_NUMBERS]; /* of forces */
  /* Label and prediction, of frames at even intervals: energies per atom above the references, and force
   * components. The label is NaN where there is none. */
  double energies[SAMPLES][2], forces[SAMPLES][2];
  struct bad_frame {
    double score;        /* by which the worst are chosen */
    double index;        /* in the set */
    double energy_error; /* per atom */
    double force_error;  /* the root mean square */
  } worst[N_WORST];      /* the worst first; a score of 0 is an empty place */
} assessment;

void assess(assessment *a, const evaluator *e, const dataset *data, frame_set set);
