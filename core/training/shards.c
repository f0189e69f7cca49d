/* Moves weights and gradients between ranks, through the caller's callbacks. Those work on host memory, so a
 * GPU's values are staged. */
#include "training/optimiser.h"

/* A rank's part of a range. */
typedef struct {
  size_t begin, count;
} range_part;

/* Sets o->counts to the size of each rank's part of the range, and returns this rank's part. */
static range_part split_range(optimiser *o, const size_t *starts, size_t first, size_t n) {
  for (int rank = 0; rank < o->settings.n_ranks; rank++) {
    const size_t low = MAX(first, starts[rank]);
    const size_t high = MIN(first + n, starts[rank + 1]);
    o->counts[rank] = high > low ? (int)(high - low) : 0;
  }
  return (range_part){.begin = MAX(first, starts[o->settings.rank]), .count = o->counts[o->settings.rank]};
}

void gather_to_host(optimiser *o, const size_t *starts, const real *own, size_t first, size_t n, real *to) {
  if (!starts) {
    copy_values(o, to, own + first, n);
    return;
  }
  const range_part part = split_range(o, starts, first, n);
  if (part.count)
    copy_values(o, to + (part.begin - first), own + (part.begin - starts[o->settings.rank]), part.count);
  o->settings.gather(o->settings.user, to, o->counts);
}

void gather_weights(optimiser *o, size_t first, size_t n, real *to) {
  const real *own = o->uses_average ? o->update.average : o->update.weights;
  if (!o->starts) {
    o->device->blend(o->context->engine, to, own + first, n, false);
  } else if (o->device->is_host) {
    gather_to_host(o, o->starts, own, first, n, to);
  } else {
    gather_to_host(o, o->starts, own, first, n, o->staged);
    copy_values(o, to, o->staged, n);
  }
}

void start_sum(optimiser *o, const real *values, size_t first, size_t n) {
  if (!o->device->is_host) {
    copy_values(o, o->staged, values, n);
    values = o->staged;
  }
  const int *counts = NULL;
  if (o->starts) {
    split_range(o, o->starts, first, n);
    counts = o->counts;
  }
  o->settings.start_sum(o->settings.user, values, counts, (int)n, o->received);
}

void finish_sum(optimiser *o, size_t first, size_t n, bool add) {
  o->settings.finish_sum(o->settings.user);
  range_part part = {.begin = first, .count = n};
  if (o->starts)
    part = split_range(o, o->starts, first, n);
  if (!part.count)
    return;
  real *gradient = o->update.gradient + (part.begin - o->first);
  if (add) {
    const real *old = gradient;
    if (!o->device->is_host) {
      copy_values(o, o->staged, gradient, part.count);
      old = o->staged;
    }
    for (size_t k = 0; k < part.count; k++)
      o->received[k] += old[k];
  }
  copy_values(o, gradient, o->received, part.count);
}

real sum_number(optimiser *o, real x) {
  real sum;
  o->settings.start_sum(o->settings.user, &x, NULL, 1, &sum);
  o->settings.finish_sum(o->settings.user);
  return sum;
}
