/* Divides the epochs among the rounds, and chooses between a long round and teachers. */
#include "fit/rounds.h"

/* The fractions of the epochs that adaptive rounds take. A student's steps cost more, for its teachers'
 * labels. */
enum { SHORT_PARTS = ADAPTIVE_PARTS, LONGER_PARTS = 6 };
/* Teachers are wanted if the second round gains less on the validation frames than this fraction of its gain
 * on the training frames. The errors themselves cannot be compared, since a few frames may be easy or hard.
 */
#define LEAST_TRANSFER 0.25

static bool has_rounds(const train_settings *settings, const run_state *s, schedule_kind kind) {
  return (schedule_kind)settings->schedule == kind && s->rounds.epochs;
}

static int end_of_trials(int epochs) {
  return epochs / SHORT_PARTS + epochs / LONGER_PARTS;
}

/* The two trials make the first teacher. */
static int end_of_teachers(int epochs) {
  return end_of_trials(epochs) + (N_TEACHERS - 1) * (epochs / SHORT_PARTS);
}

int planned_epochs(const train_settings *settings, const run_state *s) {
  if (has_rounds(settings, s, ADAPTIVE) && s->rounds.wants_teachers)
    return end_of_teachers(settings->epochs) + settings->epochs / LONGER_PARTS;
  return settings->epochs;
}

static training_round adaptive_round(const train_settings *settings, const run_state *s) {
  const int all = settings->epochs;
  const int length = all / SHORT_PARTS;
  if (s->n_finished < length)
    return (training_round){FIRST_TRIAL, 0, length};
  if (s->n_finished < end_of_trials(all))
    return (training_round){SECOND_TRIAL, length, end_of_trials(all)};
  if (!s->rounds.wants_teachers)
    return (training_round){LONG_ROUND, end_of_trials(all), all};
  if (s->n_finished >= end_of_teachers(all))
    return (training_round){STUDENT_ROUND, end_of_teachers(all), planned_epochs(settings, s)};
  const int start = s->n_finished - (s->n_finished - end_of_trials(all)) % length;
  return (training_round){TEACHER_ROUND, start, start + length};
}

static training_round round_with_teachers(int all, int n_finished) {
  const int length = all / TEACHERS_PARTS;
  if (n_finished >= N_TEACHERS * length)
    return (training_round){STUDENT_ROUND, N_TEACHERS * length, all};
  const int start = n_finished - n_finished % length;
  return (training_round){TEACHER_ROUND, start, start + length};
}

training_round current_round(const train_settings *settings, const run_state *s) {
  if (has_rounds(settings, s, ADAPTIVE))
    return adaptive_round(settings, s);
  if (has_rounds(settings, s, TEACHERS))
    return round_with_teachers(settings->epochs, s->n_finished);
  return (training_round){ONLY_ROUND, 0, settings->epochs};
}

static double gain_in_forces(const struct outcome *before, const struct outcome *after) {
  return log(mean_absolute(before->errors.force) / mean_absolute(after->errors.force));
}

static bool is_short_of_data(const epoch_record *first, const epoch_record *second) {
  return gain_in_forces(&first->valid, &second->valid) <
         LEAST_TRANSFER * gain_in_forces(&first->train, &second->train);
}

bool plan_rounds(const train_settings *settings, run_state *s) {
  if (has_rounds(settings, s, ADAPTIVE) && s->n_finished == end_of_trials(settings->epochs)) {
    const epoch_record *first = &s->history[settings->epochs / SHORT_PARTS - 1];
    s->rounds.wants_teachers = is_short_of_data(first, &s->history[s->n_finished - 1]);
  }
  if (current_round(settings, s).start != s->n_finished)
    return false;
  s->rounds.first_step = s->step;
  return true;
}
