/* A model's settings. Reading one records the value used, so that a saved potential never depends on
 * defaults; one that is given but never read is an error. */
#pragma once
#include "base/arena.h"

#include <jansson.h>

typedef struct {
  arena *arena;
  const json_t *given;
  json_t *used;
  json_t *extents; /* by name: 1 for a list over elements, and 2 for one over ordered pairs */
  const int *atomic_numbers;
  int n_elements;
  bool is_exact;        /* radial networks go on the edges, whatever `intervals` says */
  bool is_approximated; /* set by intervals_setting: the model asked for tables that only approximate it */
} settings;

bool has_setting(const settings *s, const char *name);
double real_setting(settings *s, const char *name, double fallback, double low, double high);
int int_setting(settings *s, const char *name, int fallback, int low, int high);
int width_setting(settings *s, const char *name, int fallback); /* a count of channels */
bool flag_setting(settings *s, const char *name, bool fallback);
const char *text_setting(settings *s, const char *name, const char *fallback);
/* The index of one of `choices`, which are separated by spaces. The first is the default. */
int choice_setting(settings *s, const char *name, const char *choices);

typedef struct {
  int count;
  const double *at;
} numbers;

/* Of any length up to `most`. One number is a list of one. */
numbers list_setting(settings *s, const char *name, numbers fallback, int most, double low, double high);
const double *fixed_list_setting(settings *s, const char *name, int count, const double *fallback, double low,
                                 double high);
/* One number for each element, or each ordered pair. A single number stands for all. */
const double *element_setting(settings *s, const char *name, double fallback, double low, double high);
const double *pair_setting(settings *s, const char *name, double fallback, double low, double high);
