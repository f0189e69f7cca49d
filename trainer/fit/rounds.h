/* The rounds of the schedules `adaptive` and `teachers`. In each, the learning rate falls evenly to zero.
 *
 * A short fit comes first, and a second round goes on from it. If that gains far less on the validation
 * frames than on the training frames, the fit is short of data. Fits from other first
 * weights then err in other ways, so their mean is better than each, and they become the teachers of a last
 * round. Otherwise the fit is short of steps, and one long round takes the remaining epochs.
 *
 * That is `adaptive`. With `teachers`, each teacher is a whole fit, and the student takes twice as long. */
#pragma once
#include "fit/state.h"
#include "settings.h"

typedef enum {
  FIRST_TRIAL,
  SECOND_TRIAL,
  LONG_ROUND,
  TEACHER_ROUND,
  STUDENT_ROUND,
  ONLY_ROUND /* of any other schedule */
} round_kind;

enum { N_TEACHERS = 4 };

/* The round that the epoch after the finished ones belongs to, or else the last round. */
typedef struct {
  round_kind kind;
  int start, end; /* in finished epochs */
} training_round;

training_round current_round(const train_settings *settings, const run_state *s);
/* Until the second round ends, this is the most that the run may take. */
int planned_epochs(const train_settings *settings, const run_state *s);
/* After each epoch. Returns whether that ended a round, and another follows. */
bool plan_rounds(const train_settings *settings, run_state *s);
