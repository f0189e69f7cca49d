/* compare.cu: how far what one variant of a kernel wrote is from what another wrote. */
#pragma once
#include "kernels.h"

/* Bits of doubles that are not negative, which are in the order of their values. */
typedef struct {
  unsigned long long largest, difference;
} extremes;

enum { COMPARING_THREADS = 1 << 10 }; /* for each multiprocessor */

/* Values that neither variant changed do not count, since they may be anything. */
typedef struct {
  size_t n;
  int n_threads;
  bool is_fixed; /* and not real */
  const void *before, *expected, *found;
  extremes *most; /* is raised to those of `expected`, and of the difference */
} compared_values;
DECLARE_KERNEL(compare_values, compared_values);
