/* Divides batches among ranks, and a rank's part into passes. */
#include "fit/deal.h"

#include "base/ranks.h"

/* What one rank has been dealt. */
struct hand {
  double work;
  long atoms, frames;
};

static double work_of(const dealer *d, const entry *e) {
  return e->edges + d->edges_per_atom * e->n_atoms;
}

static int most_work_first(const void *a, const void *b, void *d) {
  const entry *x = *(const entry *const *)a;
  const entry *y = *(const entry *const *)b;
  if (work_of(d, x) != work_of(d, y))
    return work_of(d, x) > work_of(d, y) ? -1 : 1;
  return compare_places(x, y);
}

/* How many of the first frames have at most so many atoms; at least one. */
static long count_fitting(const entry *const *order, long count, long atoms) {
  long total = 0;
  for (long n = 0; n < count; n++) {
    total += order[n]->n_atoms;
    if (total > atoms)
      return MAX(n, 1);
  }
  return count;
}

static struct hand *least_busy(const dealer *d) {
  struct hand *least = d->hands;
  for (struct hand *h = d->hands; h < d->hands + ranks.count; h++)
    if (h->work < least->work)
      least = h;
  return least;
}

/* Each frame, from the largest down, goes to the rank with the least work so far. */
long deal(dealer *d, const entry *const *order, long count, long atoms) {
  const long n = count_fitting(order, count, atoms);
  GROW(d->sorted, n);
  memcpy(d->sorted, order, n * sizeof *order);
  if (ranks.count > 1)
    qsort_r(d->sorted, n, sizeof *d->sorted, most_work_first, d);
  GROW(d->hands, ranks.count);
  memset(d->hands, 0, ranks.count * sizeof *d->hands);
  d->own.count = 0;
  d->n_passes = 1;
  for (long k = 0; k < n; k++) {
    const entry *e = d->sorted[k];
    struct hand *hand = least_busy(d);
    hand->work += work_of(d, e);
    hand->atoms += e->n_atoms;
    hand->frames++;
    const long passes = (hand->atoms + d->pass_atoms - 1) / d->pass_atoms;
    d->n_passes = (int)MAX(d->n_passes, MIN(hand->frames, passes));
    if (hand == d->hands + ranks.rank)
      *APPEND(d->own.at, d->own.count) = *e;
  }
  return n;
}

/* A pass takes frames at even intervals, since they may be sorted by size. */
void load_pass(const dealer *d, int pass, const dataset *data, batch *b) {
  batch_clear(b);
  for (long k = pass; k < d->own.count; k += d->n_passes) {
    dataset_get(data, &d->own.at[k], batch_next(b));
    batch_add(b);
  }
}
