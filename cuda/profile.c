#include "profile.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/stat.h>

enum { NAME_SIZE = 120 };

typedef struct {
  char name[NAME_SIZE];
  long launches;
  double milliseconds;
} total;

struct launch_timer {
  cudaEvent_t start, end;
  int total;
};

struct profile {
  FILE *file;
  total *totals;
  int n_totals;
  launch_timers unrecorded; /* of a launch that is in no program */
  LIST_ENTRY(profile) links;
};

/* A program may end without freeing its contexts. */
static LIST_HEAD(profile_list, profile) unwritten;
static pthread_mutex_t unwritten_lock = PTHREAD_MUTEX_INITIALIZER;

#define HEADING "| Kernel | Launches |"

/* Only an earlier profile may be added to. */
static bool holds_other_data(const char *path) {
  char start[sizeof HEADING] = "";
  struct stat about;
  FILE *file = stat(path, &about) == 0 && S_ISREG(about.st_mode) ? fopen(path, "r") : NULL;
  if (!file)
    return false;
  const size_t length = fread(start, 1, sizeof start - 1, file);
  fclose(file);
  return length > 0 && strcmp(start, HEADING) != 0;
}

void open_profile(gpu *g) {
  const char *path = getenv("MLIP_CUDA_PROFILE");
  if (!path || !*path)
    return;
  if (holds_other_data(path))
    fail(g->arena, MLIP_BAD_FILE, "%s: it is not a profile; give MLIP_CUDA_PROFILE a new file", path);
  struct profile *p = NEW(g->arena, struct profile, 1);
  p->file = fopen(path, "a");
  if (!p->file)
    fail(g->arena, MLIP_BAD_FILE, "%s: cannot write it: %s; check MLIP_CUDA_PROFILE", path, strerror(errno));
  g->profile = p;
  pthread_mutex_lock(&unwritten_lock);
  LIST_INSERT_HEAD(&unwritten, p, links);
  pthread_mutex_unlock(&unwritten_lock);
}

static int find_total(gpu *g, const total *named) {
  struct profile *p = g->profile;
  for (int k = 0; k < p->n_totals; k++)
    if (!strcmp(p->totals[k].name, named->name))
      return k;
  GROW(g->arena, p->totals, p->n_totals + 1);
  p->totals[p->n_totals] = *named;
  return p->n_totals++;
}

static launch_timers *present_timers(gpu *g) {
  return g->recording ? &g->recording->timers : &g->profile->unrecorded;
}

/* In a graph, only an external event tells the time. */
static void record_event(gpu *g, cudaEvent_t event) {
  const unsigned flags = g->recording ? cudaEventRecordExternal : cudaEventRecordDefault;
  CUDA(g, cudaEventRecordWithFlags(event, g->stream, flags));
}

void begin_timing(gpu *g, const char *name_format, ...) {
  if (!g->profile)
    return;
  total named = {0};
  va_list args;
  va_start(args, name_format);
  vsnprintf(named.name, sizeof named.name, name_format, args);
  va_end(args);

  destroy_timers(&g->profile->unrecorded);
  launch_timers *timers = present_timers(g);
  GROW(g->arena, timers->at, timers->n + 1);
  struct launch_timer *timer = &timers->at[timers->n];
  timer->total = find_total(g, &named);
  CUDA(g, cudaEventCreate(&timer->start));
  CUDA(g, cudaEventCreate(&timer->end));
  timers->n++;
  record_event(g, timer->start);
}

void end_timing(gpu *g) {
  if (!g->profile)
    return;
  const launch_timers *timers = present_timers(g);
  record_event(g, timers->at[timers->n - 1].end);
  if (!g->recording)
    add_times(g, timers);
}

void add_times(gpu *g, const launch_timers *timers) {
  if (timers->n)
    gpu_wait(g);
  for (const struct launch_timer *timer = timers->at; timer < timers->at + timers->n; timer++) {
    float milliseconds;
    CUDA(g, cudaEventElapsedTime(&milliseconds, timer->start, timer->end));
    g->profile->totals[timer->total].launches++;
    g->profile->totals[timer->total].milliseconds += milliseconds;
  }
}

void destroy_timers(launch_timers *timers) {
  for (int k = 0; k < timers->n; k++) {
    cudaEventDestroy(timers->at[k].start);
    cudaEventDestroy(timers->at[k].end);
  }
  timers->n = 0;
}

static int by_falling_time(const void *first, const void *second) {
  const total *a = first;
  const total *b = second;
  return (a->milliseconds < b->milliseconds) - (a->milliseconds > b->milliseconds);
}

/* As a table in Markdown. */
static void write_totals(struct profile *p) {
  double whole = 0;
  for (int k = 0; k < p->n_totals; k++)
    whole += p->totals[k].milliseconds;
  qsort(p->totals, p->n_totals, sizeof *p->totals, by_falling_time);
  fputs(HEADING " µs each | ms in all | Share, % |\n|---|---|---|---|---|\n", p->file);
  for (const total *t = p->totals; t < p->totals + p->n_totals; t++)
    if (t->launches)
      fprintf(p->file, "| %s | %ld | %.1f | %.3f | %.1f |\n", t->name, t->launches,
              1e3 * t->milliseconds / t->launches, t->milliseconds, 100 * t->milliseconds / whole);
  fputs("\n", p->file);
}

static void finish_file(struct profile *p) {
  pthread_mutex_lock(&unwritten_lock);
  LIST_REMOVE(p, links);
  pthread_mutex_unlock(&unwritten_lock);
  if (p->n_totals)
    write_totals(p);
  fclose(p->file);
}

void close_profile(gpu *g) {
  if (!g->profile)
    return;
  destroy_timers(&g->profile->unrecorded);
  finish_file(g->profile);
}

__attribute__((destructor)) static void finish_all_files(void) {
  while (!LIST_EMPTY(&unwritten))
    finish_file(LIST_FIRST(&unwritten));
}
