/* mlip-eval --select: keeps a pool of the most uncertain frames, and picks from it those that differ most. */
#include "eval/selection.h"

enum { POOL = 50 };          /* candidates for each frame that is wanted */
#define SAME_FRAME 1e-3      /* a distance between traits, below which two frames count as one */
#define LEAST_VARIANCE 1e-12 /* so that a trait that never varies can still be divided by it */

/* Symmetry hides a committee's doubt from its forces. So an atom's share of the other spreads counts as a
 * force over these lengths, in Å. */
#define ENERGY_LENGTH 0.1
#define VIRIAL_LENGTH 1.0

static int by_falling_spread(const void *a, const void *b) {
  return compare_doubles(&((const candidate *)b)->spread, &((const candidate *)a)->spread);
}

static int by_order(const void *a, const void *b) {
  return ((const candidate *)a)->order > ((const candidate *)b)->order ? 1 : -1;
}

/* From the least value to the greatest. */
static void take_quantiles(double quantiles[QUANTILES], const double *values, size_t n) {
  double *sorted = copy_of(values, n * sizeof *values);
  qsort(sorted, n, sizeof *sorted, compare_doubles);
  for (int q = 0; q < QUANTILES; q++)
    quantiles[q] = sorted[(n - 1) * q / (QUANTILES - 1)];
  free(sorted);
}

static void describe(candidate *c, size_t n_atoms, const mlip_results *predicted) {
  double *force_sizes = NEW(double, n_atoms);
  for (size_t k = 0; k < n_atoms; k++) {
    const double *force = predicted->forces + 3 * k;
    force_sizes[k] = hypot(hypot(force[0], force[1]), force[2]);
  }
  take_quantiles(c->traits, predicted->atom_energies, n_atoms);
  take_quantiles(c->traits + QUANTILES, force_sizes, n_atoms);
  take_quantiles(c->traits + 2 * QUANTILES, predicted->force_spread, n_atoms);
  c->energy_spread = *predicted->energy_spread;
  c->virial_spread = *predicted->virial_spread;
  const double of_totals = fmax(c->energy_spread / ENERGY_LENGTH, c->virial_spread / VIRIAL_LENGTH);
  c->spread = fmax(c->traits[TRAITS - 1], of_totals / (double)n_atoms);
  free(force_sizes);
}

static void keep_most_uncertain(selection *s) {
  qsort(s->candidates, s->n_candidates, sizeof *s->candidates, by_falling_spread);
  while (s->n_candidates > POOL * s->wanted) {
    candidate *last = &s->candidates[--s->n_candidates];
    s->threshold = last->spread;
    free(last->frame.atoms);
    free(last->force_spread);
    free(last->novelty);
    extras_free(&last->kept);
  }
}

void consider_frame(selection *s, const frame *f, extras *kept, const mlip_results *predicted) {
  candidate c = {.order = s->n_seen++};
  describe(&c, f->about.n_atoms, predicted);

  if (c.spread < s->threshold)
    return;
  c.frame = unlabelled_copy(f);
  c.force_spread = copy_of(predicted->force_spread, f->about.n_atoms * sizeof(double));
  if (predicted->novelty)
    c.novelty = copy_of(predicted->novelty, f->about.n_atoms * sizeof(double));
  c.kept = (extras){.entries = kept->entries, .columns = kept->columns, .fields = kept->fields};
  *kept = (extras){.forces = kept->forces};
  *APPEND(s->candidates, s->n_candidates) = c;
  if (s->n_candidates >= 2 * POOL * s->wanted)
    keep_most_uncertain(s);
}

static void find_variances(double variances[TRAITS], const candidate *pool, int n) {
  for (int t = 0; t < TRAITS; t++) {
    double mean = 0;
    for (int k = 0; k < n; k++)
      mean += pool[k].traits[t] / n;
    variances[t] = LEAST_VARIANCE;
    for (int k = 0; k < n; k++)
      variances[t] += pow(pool[k].traits[t] - mean, 2) / n;
  }
}

static double distance(const candidate *a, const candidate *b, const double variances[TRAITS]) {
  double square = 0;
  for (int t = 0; t < TRAITS; t++)
    square += pow(a->traits[t] - b->traits[t], 2) / variances[t];
  return sqrt(square);
}

/* The first is the most uncertain. Each next one has the greatest spread × distance from the nearest of those
 * chosen. Returns their number, which is less than wanted if the rest are copies. */
static int choose(const selection *s, candidate *chosen) {
  const candidate *pool = s->candidates;
  double variances[TRAITS];
  find_variances(variances, pool, s->n_candidates);
  double *nearest = NEW(double, s->n_candidates);
  for (int k = 0; k < s->n_candidates; k++)
    nearest[k] = INFINITY;
  int count = 0;
  const candidate *next = &pool[0];
  while (next && count < s->wanted) {
    const candidate *last = next;
    chosen[count++] = *last;
    next = NULL;
    double best_score = -1;
    for (int k = 0; k < s->n_candidates; k++) {
      nearest[k] = fmin(nearest[k], distance(&pool[k], last, variances));
      const double score = nearest[k] * pool[k].spread;
      if (nearest[k] > SAME_FRAME && score > best_score) {
        best_score = score;
        next = &pool[k];
      }
    }
  }
  free(nearest);
  return count;
}

void write_selection(selection *s, frame_writer *out) {
  keep_most_uncertain(s);
  candidate *chosen = NEW(candidate, s->wanted);
  const int count = choose(s, chosen);
  qsort(chosen, count, sizeof *chosen, by_order);
  for (int k = 0; k < count; k++)
    write_frame(out, &chosen[k].frame, &chosen[k].kept,
                &(mlip_results){.force_spread = chosen[k].force_spread,
                                .energy_spread = &chosen[k].energy_spread,
                                .virial_spread = &chosen[k].virial_spread,
                                .novelty = chosen[k].novelty});
  free(chosen);
}
