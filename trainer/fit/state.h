/* All that a run carries from step to step, besides the optimiser's own. */
#pragma once
#include "errors.h"
#include "fit/feedback.h"
#include "fit/pressure.h"

typedef enum { READING, LISTS, MODEL, GRADIENT, VALIDATION, SAVING, N_ACTIVITIES } activity;

/* Only doubles, like `errors`. */
typedef struct {
  double seconds, wall_time, rate, skipped; /* the last three as the epoch ended */
  double spent[N_ACTIVITIES];               /* in seconds, on rank 0 */
  double memory;                            /* bytes that rank 0's context held */
  struct outcome {
    double loss;
    errors errors;
  } train, valid;
  error_sum drift; /* of the forces from the parent's, on the watched frames */
} epoch_record;

/* Of a schedule that has them; see rounds.h. */
typedef struct {
  int epochs;            /* that the run began with; 0 once it has been resumed with others */
  json_int_t first_step; /* of the current round */
  int wants_teachers;    /* rather than a long round */
  int n_teachers;        /* that are finished */
  float *teachers;       /* their weights, one after the other */
} rounds_state;

typedef struct {
  int n_finished;      /* epochs */
  json_int_t position; /* frames done in the current one */
  json_int_t step, skipped;
  double loss_scale;           /* for fp16 */
  json_int_t last_rescaled;    /* a step */
  double least_loss;           /* of validation, or without it of training */
  int least_epoch, best_epoch; /* the latter's weights are kept */
  int n_cuts, last_cut;        /* of the schedule `plateau`; an epoch */
  int n_watched;               /* replay frames that are held out */
  rounds_state rounds;
  pressure_fit pressure;
  energy_baseline baseline;
  epoch_record *history; /* the finished epochs, then the current one */
  float *best;           /* weights */
} run_state;
