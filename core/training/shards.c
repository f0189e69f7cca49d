#include "training/optimiser.h"

static void copy_values(const optimiser *o, real *to, const real *from, size_t count) {
  if (count)
    o->device->copy(o->context->engine, to, from, count * sizeof(real));
}

/* Sets o->counts to each rank's part of the range, and returns where this rank's begins. */
static size_t split_range(optimiser *o, const size_t *starts, size_t first, size_t n) {
  for (int rank = 0; rank < o->settings.n_ranks; rank++) {
    size_t low = MAX(first, starts[rank]), high = MIN(first + n, starts[rank + 1]);
    o->counts[rank] = high > low ? (int)(high - low) : 0;
  }
  return MAX(first, starts[o->settings.rank]);
}

void gather_to_host(optimiser *o, const size_t *starts, const real *own, size_t first, size_t n, real *to) {
  if (!starts) {
    copy_values(o, to, own + first, n);
    return;
  }
  const size_t begin = split_range(o, starts, first, n), count = o->counts[o->settings.rank];
  if (count)
    copy_values(o, to + (begin - first), own + (begin - starts[o->settings.rank]), count);
  o->settings.gather(o->settings.user, to, o->counts);
}

void gather_weights(optimiser *o, size_t first, size_t n, real *to) {
  const real *own = o->uses_average ? o->update.average : o->update.weights;
  if (!o->starts) {
    o->device->blend(o->context->engine, to, own + first, n, 0);
  } else if (o->device->is_host) {
    gather_to_host(o, o->starts, own, first, n, to);
  } else {
    gather_to_host(o, o->starts, own, first, n, o->staged);
    copy_values(o, to, o->staged, n);
  }
}

void start_sum(optimiser *o, const real *values, size_t first, size_t n) {
  if (!o->device->is_host)
    copy_values(o, o->staged, values, n);
  if (o->starts)
    split_range(o, o->starts, first, n);
  o->settings.start_sum(o->settings.user, o->device->is_host ? values : o->staged,
                        o->starts ? o->counts : NULL, (int)n, o->received);
}

void finish_sum(optimiser *o, size_t first, size_t n, bool add) {
  o->settings.finish_sum(o->settings.user);
  const size_t begin = o->starts ? split_range(o, o->starts, first, n) : first,
               count = o->starts ? (size_t)o->counts[o->settings.rank] : n;
  if (!count)
    return;
  real *own = o->update.gradient + (begin - o->first), *old = o->device->is_host ? own : o->staged;
  if (add && old != own)
    copy_values(o, old, own, count);
  for (size_t k = 0; k < count && add; k++)
    o->received[k] += old[k];
  copy_values(o, own, o->received, count);
}

real sum_number(optimiser *o, real x) {
  real sum;
  o->settings.start_sum(o->settings.user, &x, NULL, 1, &sum);
  o->settings.finish_sum(o->settings.user);
  return sum;
}
