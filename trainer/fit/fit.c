/* Steps and epochs: evaluate, differentiate the loss, descend; then validate, and keep the best weights. */
#include "fit/fit.h"

#include "base/random.h"
#include "base/ranks.h"
#include "fit/calibrate.h"
#include "fit/interrupts.h"
#include "fit/replay.h"
#include "fit/rounds.h"
#include "fit/schedule.h"
#include "fit/teachers.h"
#include "report/progress.h"
#include "run_folder.h"

#define PUBLISH_INTERVAL 5       /* seconds between writes of the best potential and the metrics */
#define CALIBRATION_SHARE 0.01   /* of the time; it makes the writes of the best potential rarer */
#define FIRST_ENERGY_WEIGHT 0.1  /* as a fraction of the last */
enum { VALIDATION_ATOMS = 512 }; /* the least that a rank evaluates at once */

static epoch_record *current(const trainer *t) {
  return &t->state.history[t->state.n_finished];
}

/* Charges the time since the last call to an activity, less what neighbour lists took of it. */
static void spend(trainer *t, activity on) {
  const double now = seconds_now();
  const double lists = mlip_cost(t->trained.context).list_seconds - t->last_list_seconds;
  current(t)->spent[LISTS] += lists;
  current(t)->spent[on] += now - t->last_tick - lists;
  if (on != SAVING)
    current(t)->seconds += now - t->last_tick;
  t->last_tick = now;
  t->last_list_seconds += lists;
}

static void shuffle(const entry **frames, long n, uint64_t *state) {
  for (long k = n - 1; k > 0; k--) {
    const long other = (long)(random_bits(state) % (k + 1));
    const entry *e = frames[k];
    frames[k] = frames[other];
    frames[other] = e;
  }
}

static void list_in_order(frame_set set, const entry **order) {
  for (long k = 0; k < set.count; k++)
    order[k] = &set.at[k];
}

/* Fills t->order, from the seed and the epoch alone, and returns its length. Replay frames are drawn anew, at
 * most one to a training frame. */
static long order_epoch(trainer *t) {
  const frame_set train = t->prepared->data.sets[TRAIN];
  const frame_set replay = t->replayed;
  const long n = train.count + MIN(train.count, replay.count);
  uint64_t state = (uint64_t)t->seed << 32 | t->state.n_finished;
  GROW(t->order, train.count + replay.count);
  list_in_order(train, t->order);
  list_in_order(replay, t->order + train.count);
  shuffle(t->order + train.count, replay.count, &state);
  shuffle(t->order, n, &state);
  return n;
}

static json_int_t count_skipped(const trainer *t) {
  float *counters = NEW(float, mlip_part_size(t->trained.context, MLIP_COUNTERS));
  CHECKED(mlip_read_part, t->trained.context, MLIP_COUNTERS, counters);
  const json_int_t skipped = (json_int_t)counters[MLIP_SKIPPED_STEPS];
  free(counters);
  return skipped;
}

/* fp16 needs the derivatives as large as they can be without overflow, which shows as a skipped step. */
static void adapt_loss_scale(trainer *t) {
  enum { CHECK_EVERY = 4, CALM_STEPS = 200, MOST = 1 << 16 };
  const double cut = 0.25;
  const double growth = 2;
  run_state *s = &t->state;
  if (t->settings->precision != MLIP_FP16 || s->step % CHECK_EVERY)
    return;
  const json_int_t skipped = count_skipped(t);
  if (skipped == s->skipped && s->step - s->last_rescaled < CALM_STEPS)
    return;
  const double factor = skipped > s->skipped ? cut : growth;
  s->loss_scale = fmax(1.0 / MOST, fmin(MOST, s->loss_scale * factor));
  s->skipped = skipped;
  s->last_rescaled = s->step;
}

/* Forces shape the fit first; energies count for more as it converges. */
static double energy_weight_after(const trainer *t, double done) {
  if (!t->prepared->stats.needs_forces)
    return t->settings->energy_weight;
  const double rise = (1 - FIRST_ENERGY_WEIGHT) * done;
  return t->settings->energy_weight * (FIRST_ENERGY_WEIGHT + rise);
}

/* Adds `scale` times the gradient of t->batch, just evaluated, to the optimiser's, and returns the loss. */
static double accumulate_gradient(trainer *t, double scale, pressure_votes *votes, batch_errors *sums) {
  add_batch_errors(sums, &t->batch, &t->state.baseline);
  const double loss = loss_and_derivatives(&t->loss, scale, &t->batch, votes);
  batch_complete_slopes(&t->batch);
  const mlip_results *r = &t->batch.results;
  const mlip_loss_slopes derivatives = {.energy = r->energy,
                                        .virial = r->virial,
                                        .forces = r->forces,
                                        .charges = r->charges,
                                        .dipole = r->dipole};
  CHECKED(mlip_accumulate, t->trained.context, &derivatives);
  spend(t, GRADIENT);
  return loss;
}

static void feed_back(trainer *t, batch_errors sums) {
  SUM_OVER_RANKS(sums);
  move_baseline(&t->state.baseline, &sums);
  const double error = relative_force_error(&sums, t->prepared->stats.force_scale);
  CHECKED(mlip_set_weight_decay, t->trained.context,
          t->settings->weight_decay + t->settings->adaptive_decay * error);
}

/* The epoch has `n_frames`. */
static void take_step(trainer *t, long n_frames) {
  run_state *s = &t->state;
  const double epochs = s->n_finished + (double)s->position / n_frames;
  const double scale = t->settings->precision == MLIP_FP16 ? s->loss_scale : 1;
  const double done = fraction_of_round(t->settings, s, epochs);
  const bool is_on_copies = steps_on_copies(t);
  t->loss.energy = energy_weight_after(t, done);
  t->loss.baseline = baseline_in_loss(&s->baseline, done);
  pressure_votes votes = {0};
  batch_errors sums = {0};
  s->position += deal(&t->dealer, t->order + s->position, n_frames - s->position, t->settings->batch_atoms);
  for (int pass = 0; pass < t->dealer.n_passes; pass++) {
    load_pass(&t->dealer, pass, &t->prepared->data, &t->batch);
    spend(t, READING);
    if (is_on_copies)
      turn_into_copies(t);
    batch_evaluate(&t->batch, &t->trained);
    spend(t, MODEL);
    if (!is_on_copies)
      errors_add(&current(t)->train.errors, &t->batch);
    const double loss = accumulate_gradient(t, scale, &votes, &sums);
    if (isfinite(loss))
      current(t)->train.loss += loss * t->loss.frames / n_frames;
  }
  feed_back(t, sums);
  s->step++;
  current(t)->rate = learning_rate(t->settings, s, epochs);
  const double weight_in_average = 1 / (1 + t->settings->averaging * (s->step - s->rounds.first_step));
  CHECKED(mlip_descend, t->trained.context, 1 / scale, current(t)->rate, weight_in_average);
  move_offset(&s->pressure, votes, t->loss.frames, done);
  adapt_loss_scale(t);
  spend(t, GRADIENT);
}

/* Replay frames count like any others here, and go through the read-out that is kept. */
static void validate(trainer *t, frame_set valid, struct outcome *found) {
  loss_weights weights = t->loss;
  weights.energy = t->settings->energy_weight;
  weights.baseline = 0;
  weights.atoms = count_atoms(valid);
  weights.frames = valid.count;
  GROW(t->order, valid.count);
  list_in_order(valid, t->order);
  const long atoms = MAX(t->settings->batch_atoms, (long)VALIDATION_ATOMS * ranks.count);
  long done = 0;
  while (done < valid.count) {
    done += deal(&t->dealer, t->order + done, valid.count - done, atoms);
    for (int pass = 0; pass < t->dealer.n_passes; pass++) {
      load_pass(&t->dealer, pass, &t->prepared->data, &t->batch);
      for (int i = 0; i < t->batch.n_frames; i++)
        t->batch.frames[i].replay = false;
      batch_evaluate(&t->batch, &t->trained);
      errors_add(&found->errors, &t->batch);
      found->loss += loss_and_derivatives(&weights, 1, &t->batch, &(pressure_votes){0});
    }
  }
  SUM_OVER_RANKS(*found);
}

/* What training takes off each atom, to hold the lone one at its
 * energy, goes into their shift. An empty batch has just the lone atoms. */
void read_average(trainer *t, float *weights) {
  CHECKED(mlip_read_part, t->trained.context, MLIP_AVERAGE, weights);
  if (!t->trained.n_lone)
    return;
  batch_clear(&t->batch);
  batch_evaluate(&t->batch, &t->trained);
  float *shift = weights + shift_offset(t->potential);
  for (int k = 0; k < mlip_element_count(t->potential); k++)
    shift[k] -= (float)t->batch.lone_energies[k];
}

static void finish_epoch(trainer *t) {
  run_state *s = &t->state;
  epoch_record *record = current(t);
  SUM_OVER_RANKS(record->train);
  if (!has_errors(&record->train.errors))
    die("%s: no prediction in epoch %d was finite; start again with a lower --learning-rate, or a higher "
        "--precision",
        t->folder, s->n_finished + 1);
  record->skipped = (double)count_skipped(t);
  CHECKED(mlip_use_average, t->trained.context, true);
  validate(t, t->prepared->data.sets[VALID], &record->valid);
  struct outcome watched = {0};
  validate(t, t->watched, &watched);
  record->drift = watched.errors.force;
  spend(t, VALIDATION);
  record->wall_time = (double)time(NULL);
  record->memory = (double)mlip_memory(t->trained.context);
  s->n_finished++;
  s->position = 0;
  GROW(s->history, s->n_finished + 1);
  s->history[s->n_finished] = (epoch_record){0};
  if (judge_epoch(t->settings, s, t->prepared->data.sets[VALID].count)) {
    s->best_epoch = s->n_finished;
    read_average(t, s->best);
  }
  if (plan_rounds(t->settings, s) && s->rounds.wants_teachers)
    keep_teacher(t);
  CHECKED(mlip_use_average, t->trained.context, false);
}

mlip_potential *best_potential(trainer *t) {
  mlip_potential *best;
  mlip_set_weights(t->potential, t->state.best);
  CHECKED(mlip_derive, t->potential, t->settings->replay.count ? "{\"replay\": null}" : NULL, NULL, 0, &best);
  return best;
}

static void publish_metrics(trainer *t) {
  t->last_published = seconds_now();
  if (!ranks.rank && t->state.best_epoch)
    write_metrics(t->folder, &t->state);
}

/* Of a fit that is not finished. This is collective. */
static void publish_best(trainer *t, bool stops) {
  const double started = seconds_now();
  double is_due = stops || started > t->best_is_due;
  ranks_max(&is_due, 1);
  if (!is_due || t->published_epoch == t->state.best_epoch)
    return;
  mlip_potential *best = with_sampled_spread(best_potential(t), t->prepared);
  char *path = text("%s/" RUN_MODEL, t->folder);
  if (!ranks.rank)
    CHECKED(mlip_save, best, path);
  mlip_potential_free(best);
  free(path);
  t->published_epoch = t->state.best_epoch;
  t->best_is_due = started + fmax(PUBLISH_INTERVAL, (seconds_now() - started) / CALIBRATION_SHARE);
}

static void save(trainer *t) {
  checkpoint_write(t->folder, t->settings, &t->state, &t->trained, t->prepared->digests);
  note_checkpoint(t->settings->checkpoint_seconds);
}

bool fit(trainer *t) {
  run_state *s = &t->state;
  if (s->rounds.epochs != t->settings->epochs)
    s->rounds.epochs = 0; /* other --epochs end the rounds for good */
  if (is_finished(t->settings, s)) {
    publish_metrics(t);
    return true;
  }
  split_replay(t);
  catch_signals();
  save(t);
  progress shown = progress_start(t->folder, t->settings, s);
  t->last_tick = seconds_now();
  t->last_published = t->last_tick;
  t->best_is_due = t->last_tick + PUBLISH_INTERVAL;
  long n_frames = order_epoch(t);
  bool stops = false;
  while (!stops) {
    take_step(t, n_frames);
    const bool ends_epoch = s->position >= n_frames;
    if (ends_epoch) {
      finish_epoch(t);
      n_frames = order_epoch(t);
    }
    progress_show(&shown, s, (double)s->position / n_frames);
    const int asked = poll_interrupts();
    stops = asked & STOP || is_finished(t->settings, s);
    if (stops || asked & SAVE)
      save(t);
    if (stops || (ends_epoch && seconds_now() - t->last_published > PUBLISH_INTERVAL))
      publish_metrics(t);
    if ((stops || ends_epoch) && !is_finished(t->settings, s))
      publish_best(t, stops);
    spend(t, SAVING);
  }
  progress_end(&shown);
  dismiss_teachers(t);
  return is_finished(t->settings, s);
}
