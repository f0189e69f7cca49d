/* The course of a run, by its settings and its losses so far. */
#include "fit/schedule.h"

#include "fit/rounds.h"

/* The validation loss is noisy, so its least value often falls on a lucky, unfinished epoch. A later one is
 * as good if it is within this fraction, divided by the root of the number of frames. */
#define VALIDATION_NOISE 0.3
/* Likewise between the ends of rounds, which are few and not noisy. */
#define ROUND_NOISE 0.1
/* Whole teachers differ by luck alone, and their student is better unless it has gone wrong by this much. */
#define FAILED_ROUND 0.5
/* One-cycle rises for this fraction of the run, and by this fraction of its peak. */
#define RISING_TIME 0.3
#define RISE 0.96

static double half_cosine(double x) {
  return (1 + cos(M_PI * x)) / 2;
}

static double one_cycle(double done) {
  if (done < RISING_TIME)
    return 1 - RISE * half_cosine(done / RISING_TIME);
  return half_cosine((done - RISING_TIME) / (1 - RISING_TIME));
}

double fraction_of_round(const train_settings *settings, const run_state *s, double epochs) {
  const training_round now = current_round(settings, s);
  return (epochs - now.start) / (now.end - now.start);
}

static double fraction_of_peak(const train_settings *settings, const run_state *s, double epochs) {
  const double done = fraction_of_round(settings, s, epochs);
  switch ((schedule_kind)settings->schedule) {
  case COSINE:
    return half_cosine(settings->has.period ? fmod(epochs / settings->period, 1) : done);
  case ONE_CYCLE:
    return one_cycle(done);
  case STEP:
    return pow(settings->decay, floor(epochs / settings->period));
  case PLATEAU:
    return pow(settings->decay, s->n_cuts);
  case ADAPTIVE:
  case TEACHERS:
  case LINEAR:
    break;
  }
  return 1 - done;
}

double learning_rate(const train_settings *settings, const run_state *s, double epochs) {
  const double steps = (double)(s->step - s->rounds.first_step);
  return settings->learning_rate * fmin(1, steps / MAX(settings->warm_up, 1)) *
         fraction_of_peak(settings, s, epochs);
}

/* Once a round has ended, only the end of another can take its place. */
static bool ends_better_round(const train_settings *settings, const run_state *s, long n_valid) {
  const training_round now = current_round(settings, s);
  const double loss = s->history[s->n_finished - 1].valid.loss;
  const double kept = s->history[s->best_epoch - 1].valid.loss;
  const bool ends_round = s->n_finished == now.start || s->n_finished == now.end;
  const double noise = settings->schedule == TEACHERS ? FAILED_ROUND : ROUND_NOISE / sqrt((double)n_valid);
  return ends_round && (!n_valid || loss <= kept * (1 + noise));
}

bool judge_epoch(const train_settings *settings, run_state *s, long n_valid) {
  const epoch_record *last = &s->history[s->n_finished - 1];
  const double loss = n_valid ? last->valid.loss : last->train.loss;
  if (loss < s->least_loss) {
    s->least_loss = loss;
    s->least_epoch = s->n_finished;
  }
  if (settings->schedule == PLATEAU && s->n_finished - MAX(s->least_epoch, s->last_cut) >= settings->period) {
    s->n_cuts++;
    s->last_cut = s->n_finished;
  }
  if (s->best_epoch && current_round(settings, s).start > 0)
    return ends_better_round(settings, s, n_valid);
  return !n_valid || loss <= s->least_loss * (1 + VALIDATION_NOISE / sqrt((double)n_valid));
}

bool is_finished(const train_settings *settings, const run_state *s) {
  return s->n_finished >= planned_epochs(settings, s) ||
         (settings->patience && s->n_finished - s->least_epoch >= settings->patience);
}
