/* Signals and deadlines, on which all ranks must act at the same step. */
#include "fit/interrupts.h"

#include "base/ranks.h"

#include <signal.h>

/* What is left of a job for the last checkpoint: a minute, or a tenth of a short one. */
#define LONGEST_MARGIN 60
#define MARGIN_FRACTION 0.1

static volatile sig_atomic_t is_signalled;
static double deadline = INFINITY;
static double next_checkpoint;

static void note_signal(int number) {
  is_signalled = number;
}

/* A second Ctrl-C does not wait for the checkpoint. */
static void catch_signal(int number) {
  const struct sigaction action = {.sa_handler = note_signal,
                                   .sa_flags = SA_RESTART | (number == SIGINT ? SA_RESETHAND : 0)};
  sigaction(number, &action, NULL);
}

/* In seconds. */
static double parse_time(const char *given) {
  double days = 0;
  double hours, minutes, seconds;
  int end = 0;
  const char *clock = strchr(given, '-') && sscanf(given, "%lf-%n", &days, &end) == 1 ? given + end : given;
  if (sscanf(clock, "%lf:%lf:%lf%n", &hours, &minutes, &seconds, &end) == 3 && !clock[end] &&
      fmin(fmin(days, hours), fmin(minutes, seconds)) >= 0)
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds;
  if (sscanf(given, "%lf%n", &seconds, &end) == 1 && !given[end] && seconds >= 0)
    return seconds;
  die("--max-time is \"%.60s\"; give seconds, H:MM:SS or D-HH:MM:SS", given);
}

void start_clock(const char *max_time) {
  catch_signal(SIGUSR1);
  const char *job_end = getenv("SLURM_JOB_END_TIME");
  const double left = job_end && atof(job_end) > 0 ? atof(job_end) - (double)time(NULL) : INFINITY;
  deadline =
      seconds_now() + (max_time ? parse_time(max_time) : left - fmin(LONGEST_MARGIN, MARGIN_FRACTION * left));
}

void catch_signals(void) {
  catch_signal(SIGTERM);
  catch_signal(SIGINT);
}

int poll_interrupts(void) {
  const double now = seconds_now();
  const bool is_due = now >= next_checkpoint;
  if (is_due)
    next_checkpoint = INFINITY;
  int wish = 0;
  if (is_due && !ranks.rank)
    wish = SAVE;
  if (is_signalled || now >= deadline)
    wish = SAVE | STOP;
  return ranks_vote(wish);
}

void note_checkpoint(double interval) {
  next_checkpoint = seconds_now() + interval;
}
