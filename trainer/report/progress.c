/* Shows a run's progress in the terminal or the log, and writes each epoch's metrics. */
#include "report/progress.h"

#include "base/ranks.h"
#include "fit/rounds.h"
#include "fit/schedule.h"
#include "run_folder.h"

#include <unistd.h>

const char *const metric_names[N_METRICS] = {
    "seconds",          "learning_rate",    "skipped_steps",    "memory_bytes", "train_loss",
    "train_energy_mae", "train_force_mae",  "train_stress_mae", "valid_loss",   "valid_energy_mae",
    "valid_force_mae",  "valid_stress_mae", "drift_force_mae"};

void list_metrics(const epoch_record *r, double values[N_METRICS]) {
  const errors *train = &r->train.errors;
  const errors *valid = &r->valid.errors;
  const double in_order_of_names[N_METRICS] = {r->seconds,
                                               r->rate,
                                               r->skipped,
                                               r->memory,
                                               train->n_frames ? r->train.loss : NAN,
                                               mean_absolute(train->energy),
                                               mean_absolute(train->force),
                                               mean_absolute(train->stress),
                                               valid->n_frames ? r->valid.loss : NAN,
                                               mean_absolute(valid->energy),
                                               mean_absolute(valid->force),
                                               mean_absolute(valid->stress),
                                               mean_absolute(r->drift)};
  memcpy(values, in_order_of_names, sizeof in_order_of_names);
}

void write_metrics(const char *folder, const run_state *s) {
  char *path = text("%s/" RUN_METRICS, folder);
  FILE *out = open_output(path);
  fputs("epoch", out);
  for (int k = 0; k < N_METRICS; k++)
    fprintf(out, ",%s", metric_names[k]);
  for (int epoch = 1; epoch <= s->n_finished; epoch++) {
    double values[N_METRICS];
    list_metrics(&s->history[epoch - 1], values);
    fprintf(out, "\n%d", epoch);
    for (int k = 0; k < N_METRICS; k++) {
      fputc(',', out);
      if (!isnan(values[k]))
        fprintf(out, "%.7g", values[k]);
    }
  }
  fputc('\n', out);
  commit_output();
  free(path);
}

progress progress_start(const char *folder, const train_settings *settings, const run_state *s) {
  /* mpirun poses as a terminal even when it writes to a log. */
  progress p = {.settings = settings,
                .is_terminal = isatty(STDOUT_FILENO) && !ranks.is_launched,
                .started = seconds_now(),
                .last_shown = seconds_now(),
                .epochs_at_start = NAN,
                .n_seen = s->n_finished};
  if (ranks.rank)
    return p;
  write_settings(*settings, text("%s/" RUN_CONFIG, folder));
  p.events = events_open(text("%s/" RUN_EVENTS, folder));
  for (int k = 0; k < s->n_finished; k++)
    events_add(p.events, k + 1, &s->history[k]);
  return p;
}

static void print_status(const progress *p, const run_state *s, double epochs) {
  enum { BAR = 16 };
  const int planned = planned_epochs(p->settings, s);
  if (p->is_terminal) {
    fputs("\r\033[K[", stdout);
    for (int k = 0; k < BAR; k++)
      putchar(k < epochs / planned * BAR - 0.5 ? '#' : '.');
    fputs("] ", stdout);
  }
  printf("epoch %d/%d", (int)ceil(epochs), planned);
  if (s->n_finished) {
    const epoch_record *last = &s->history[s->n_finished - 1];
    const errors *e = last->valid.errors.n_frames ? &last->valid.errors : &last->train.errors;
    if (e->energy.count)
      printf("  %.2f meV/atom", MEV * mean_absolute(e->energy));
    if (e->force.count)
      printf("  %.1f meV/Å", MEV * mean_absolute(e->force));
    if (p->settings->coulomb && e->dipole.count)
      printf("  %.3f e·Å", mean_absolute(e->dipole));
    if (last->drift.count)
      printf("  drift %.1f meV/Å", MEV * mean_absolute(last->drift));
  }
  if (epochs > p->epochs_at_start) {
    const double seconds_an_epoch = (seconds_now() - p->started) / (epochs - p->epochs_at_start);
    const long left = lround(seconds_an_epoch * fmax(0, planned - epochs));
    printf("  %ld:%02ld:%02ld left", left / 3600, left / 60 % 60, left % 60);
  }
  if (!p->is_terminal)
    putchar('\n');
  fflush(stdout);
}

static void announce_round(const progress *p, const run_state *s) {
  static const char *const purposes[] = {[SECOND_TRIAL] = "a second round, to see whether more steps help",
                                         [LONG_ROUND] = "one long round, for more steps",
                                         [TEACHER_ROUND] =
                                             "a new fit, since the mean of several is better than one",
                                         [STUDENT_ROUND] = "one potential learns the mean of those fits"};
  const training_round next = current_round(p->settings, s);
  if (next.start != s->n_finished)
    return;
  printf("%sUp to epoch %d: %s\n", p->is_terminal ? "\n" : "", next.end, purposes[next.kind]);
  fflush(stdout);
}

void progress_show(progress *p, const run_state *s, double fraction) {
  enum { LINES_IN_LOG = 20 }; /* besides those that the passing time brings */
  const double seconds_between = p->is_terminal ? 0.1 : 60;
  if (ranks.rank)
    return;
  if (isnan(p->epochs_at_start)) {
    p->epochs_at_start = s->n_finished + fraction;
    p->started = seconds_now();
  }
  bool is_milestone = false;
  if (p->n_seen < s->n_finished) {
    p->n_seen++;
    events_add(p->events, p->n_seen, &s->history[p->n_seen - 1]);
    is_milestone = p->n_seen == 1 || is_finished(p->settings, s) ||
                   current_round(p->settings, s).start == p->n_seen ||
                   p->n_seen % MAX(1, p->settings->epochs / LINES_IN_LOG) == 0;
  }
  if (!is_milestone && seconds_now() - p->last_shown < seconds_between)
    return;
  print_status(p, s, s->n_finished + fraction);
  if (is_milestone)
    announce_round(p, s);
  p->last_shown = seconds_now();
}

void progress_end(progress *p) {
  if (p->is_terminal)
    putchar('\n');
  if (p->events)
    fclose(p->events);
}
