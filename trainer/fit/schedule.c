/* The course of a run, by its settings and its losses so far. */
#include "fit/schedule.h"

/* The validation loss is noisy, so its least value often falls on a lucky, unfinished epoch. A later one is
 * as good if it is within this fraction, divided by the root of the number of frames. */
#define VALIDATION_NOISE 0.3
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

static double fraction_of_peak(const train_settings *settings, const run_state *s, double epochs) {
  const double done = epochs / settings->epochs;
  switch ((schedule_kind)settings->schedule) {
  case COSINE:
    return half_cosine(settings->has.period ? fmod(epochs / settings->period, 1) : done);
  case ONE_CYCLE:
    return one_cycle(done);
  case STEP:
    return pow(settings->decay, floor(epochs / settings->period));
  case PLATEAU:
    return pow(settings->decay, s->n_cuts);
  case LINEAR:
    break;
  }
  return 1 - done;
}

double learning_rate(const train_settings *settings, const run_state *s, double epochs) {
  return settings->learning_rate * fmin(1, (double)s->step / MAX(settings->warm_up, 1)) *
         fraction_of_peak(settings, s, epochs);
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
  return !n_valid || loss <= s->least_loss * (1 + VALIDATION_NOISE / sqrt((double)n_valid));
}

bool is_finished(const train_settings *settings, const run_state *s) {
  return s->n_finished >= settings->epochs ||
         (settings->patience && s->n_finished - s->least_epoch >= settings->patience);
}
