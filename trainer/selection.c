#include "selection.h"

enum { POOL = 50 }; /* candidates for each frame that is wanted */

static int by_value(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}
static int by_falling_spread(const void *a, const void *b) {
  return by_value(&((const candidate *)b)->spread, &((const candidate *)a)->spread);
}
static int by_order(const void *a, const void *b) {
  return ((const candidate *)a)->order > ((const candidate *)b)->order ? 1 : -1;
}

/* Quantiles of its atoms' energies, forces and spreads, which no rotation or renumbering changes. */
static void describe(candidate *c, size_t n, const mlip_results *predicted) {
  double *values = NEW(double, n);
  for (int kind = 0; kind < 3; kind++) {
    for (size_t k = 0; k < n; k++) {
      const double *force = predicted->forces + 3 * k;
      values[k] = kind == 0   ? predicted->atom_energies[k]
                  : kind == 1 ? hypot(hypot(force[0], force[1]), force[2])
                              : predicted->force_spread[k];
    }
    qsort(values, n, sizeof *values, by_value);
    for (int q = 0; q < QUANTILES; q++)
      c->traits[kind * QUANTILES + q] = values[(n - 1) * q / (QUANTILES - 1)];
  }
  free(values);
}

static void keep_most_uncertain(selection *s) {
  qsort(s->candidates, s->n_candidates, sizeof *s->candidates, by_falling_spread);
  while (s->n_candidates > POOL * s->wanted) {
    candidate *last = &s->candidates[--s->n_candidates];
    s->threshold = last->spread;
    free(last->frame.atoms);
    free(last->force_spread);
    extras_free(&last->kept);
  }
}

void consider_frame(selection *s, const frame *f, extras *kept, const mlip_results *predicted) {
  candidate c = {.order = s->n_seen++};
  describe(&c, f->about.n_atoms, predicted);
  c.spread = c.traits[TRAITS - 1];
  if (c.spread < s->threshold)
    return;
  c.frame = unlabelled_copy(f);
  c.force_spread =
      memcpy(NEW(double, f->about.n_atoms), predicted->force_spread, f->about.n_atoms * sizeof(double));
  c.kept = (extras){.entries = kept->entries, .columns = kept->columns, .fields = kept->fields};
  *kept = (extras){.forces = kept->forces};
  *APPEND(s->candidates, s->n_candidates) = c;
  if (s->n_candidates >= 2 * POOL * s->wanted)
    keep_most_uncertain(s);
}

/* Each next frame has the greatest spread × distance from those chosen, with traits scaled by their variance.
 */
void write_selection(selection *s, frame_writer *out) {
  keep_most_uncertain(s);
  candidate *pool = s->candidates;
  const int n = s->n_candidates;
  double variance[TRAITS], *nearest = NEW(double, n);
  for (int t = 0; t < TRAITS; t++) {
    double mean = 0;
    variance[t] = 1e-12;
    for (int k = 0; k < n; k++)
      mean += pool[k].traits[t] / n;
    for (int k = 0; k < n; k++)
      variance[t] += pow(pool[k].traits[t] - mean, 2) / n;
  }
  candidate *chosen = NEW(candidate, s->wanted);
  int count = 0;
  for (int best = 0; count < s->wanted && best >= 0;) {
    chosen[count++] = pool[best];
    best = -1;
    for (int k = 0; k < n; k++) {
      double square = 0;
      for (int t = 0; t < TRAITS; t++)
        square += pow(pool[k].traits[t] - chosen[count - 1].traits[t], 2) / variance[t];
      nearest[k] = count > 1 ? fmin(nearest[k], sqrt(square)) : sqrt(square);
      if (nearest[k] > 1e-3 && (best < 0 || nearest[k] * pool[k].spread > nearest[best] * pool[best].spread))
        best = k;
    }
  }
  qsort(chosen, count, sizeof *chosen, by_order);
  for (int k = 0; k < count; k++)
    write_frame(out, &chosen[k].frame, &chosen[k].kept,
                &(mlip_results){.force_spread = chosen[k].force_spread});
}
