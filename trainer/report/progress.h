/* What a run shows as it goes: a bar or plain lines, metrics.csv and TensorBoard's events. */
#pragma once
#include "fit/state.h"
#include "settings.h"

typedef struct {
  const train_settings *settings;
  bool is_terminal;
  double started, last_shown, epochs_at_start;
  int n_seen; /* finished epochs */
  FILE *events;
} progress;

progress progress_start(const char *folder, const train_settings *settings, const run_state *s);
/* After each step, with the fraction of the current epoch that is done. */
void progress_show(progress *p, const run_state *s, double fraction);
void progress_end(progress *p);
void write_metrics(const char *folder, const run_state *s);

/* The columns of metrics.csv after `epoch`, and TensorBoard's tags. NaN where there is no value. */
enum { N_METRICS = 13 };
extern const char *const metric_names[N_METRICS];
void list_metrics(const epoch_record *r, double values[N_METRICS]);

/* events.c: starts the file over, in place, so that a TensorBoard that follows it can go on. */
FILE *events_open(const char *path);
void events_add(FILE *events, int epoch, const epoch_record *r);
