#include "fit/deal.h"

#include "base/ranks.h"

struct hand {
  double work;
  long atoms, frames;
};

static double work_of(const dealer *d, const entry *e) {
  return e->edges + d->edges_per_atom * e->n_atoms;
}

static int most_work_first(const void *a, const void *b, void *d) {
  const entry *x = *(const entry *const *)a, *y = *(const entry *const *)b;
  if (work_of(d, x) != work_of(d, y))
    return work_of(d, x) > work_of(d, y) ? -1 : 1;
  return x->source != y->source ? x->source - y->source : x->index - y->index;
}

/* Each frame, from the largest down, goes to the rank with the least work so far. */
long deal(dealer *d, const entry *const *order, long count, long atoms) {
  long n = 0;
  while (n < count && ((atoms -= order[n]->n_atoms) >= 0 || !n))
    n++;
  memcpy(GROW(d->sorted, n), order, n * sizeof *order);
  if (ranks.count > 1)
    qsort_r(d->sorted, n, sizeof *d->sorted, most_work_first, d);
  memset(GROW(d->hands, ranks.count), 0, ranks.count * sizeof *d->hands);
  d->own.count = 0, d->n_passes = 1;
  for (long k = 0; k < n; k++) {
    struct hand *least = d->hands;
    for (struct hand *h = d->hands; h < d->hands + ranks.count; h++)
      least = h->work < least->work ? h : least;
    least->work += work_of(d, d->sorted[k]), least->atoms += d->sorted[k]->n_atoms, least->frames++;
    d->n_passes =
        (int)MAX(d->n_passes, MIN(least->frames, (least->atoms + d->pass_atoms - 1) / d->pass_atoms));
    if (least == d->hands + ranks.rank)
      *APPEND(d->own.at, d->own.count) = *d->sorted[k];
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
