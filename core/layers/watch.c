#include "layers/watch.h"

/* Of the sum of two covalent radii. Even multiple bonds between metal atoms are longer. */
#define SHORTEST_BOND 0.55
#define ROUNDING 1e-4 /* Å, by which a distance of the training data may seem to fall short of itself */

/* In Å, from Cordero et al., Dalton Trans. 2008, 2832. They end at curium. */
static double covalent_radius(int atomic_number) {
  static const double radii[] = {
      0.31, 0.28, 1.28, 0.96, 0.84, 0.76, 0.71, 0.66, 0.57, 0.58, 1.66, 1.41, 1.21, 1.11, 1.07, 1.05,
      1.02, 1.06, 2.03, 1.76, 1.70, 1.60, 1.53, 1.39, 1.39, 1.32, 1.26, 1.24, 1.32, 1.22, 1.22, 1.20,
      1.19, 1.20, 1.20, 1.16, 2.20, 1.95, 1.90, 1.75, 1.64, 1.54, 1.47, 1.46, 1.42, 1.39, 1.45, 1.44,
      1.42, 1.39, 1.39, 1.38, 1.39, 1.40, 2.44, 2.15, 2.07, 2.04, 2.03, 2.01, 1.99, 1.98, 1.98, 1.96,
      1.94, 1.92, 1.92, 1.89, 1.90, 1.87, 1.87, 1.75, 1.70, 1.62, 1.51, 1.44, 1.41, 1.36, 1.36, 1.32,
      1.45, 1.46, 1.48, 1.40, 1.50, 1.50, 2.60, 2.21, 2.15, 2.06, 2.00, 1.96, 1.90, 1.87, 1.80, 1.69};
  return radii[MIN(atomic_number, COUNT(radii)) - 1];
}

const double *shortest_by_radii(graph *g, const int *atomic_numbers) {
  const int n = g->n_elements;
  double *shortest = NEW(g->arena, double, (size_t)n *n);
  for (int pair = 0; pair < n * n; pair++) {
    const double bond = covalent_radius(atomic_numbers[pair / n]) + covalent_radius(atomic_numbers[pair % n]);
    shortest[pair] = SHORTEST_BOND * bond;
  }
  return shortest;
}

static void add_depths(graph *g, const double *shortest, view sums) {
  const number_table table = number_table_new(g, g->n_elements * g->n_elements, 1, shortest, ROW_PAIR);
  double reach = 0;
  for (int pair = 0; pair < table.rows; pair++) reach = MAX(reach, shortest[pair]);
  formula *f = formula_new(g->arena);
  expr r = plus(f, ROUNDING, length_of(f, 0));
  store(f, 0, 0, apply(f, TERM_RAMP, sub(f, table_entry(f, &table, 1, 0), r)));
  graph_formula(g, f, VIEWS(g->vector, table.view), VIEWS(sums))->reach = reach;
}

static void add_strangers(graph *g, const double *seen, view sums) {
  const int n_pairs = g->n_elements * g->n_elements;
  bool has_any = false;
  for (int pair = 0; pair < n_pairs; pair++) has_any |= !seen[pair];
  if (!has_any) return;
  formula *f = formula_new(g->arena);
  store(f, 0, 0, one_minus(f, load(f, 0, 0)));
  graph_formula(g, f, VIEWS(by(graph_constant(g, n_pairs, 1, 1, seen), ROW_PAIR)), VIEWS(sums));
}

void watch_distances(graph *g, pair_limits limits) {
  g->limits = NEW(g->arena, pair_limits, 1);
  *g->limits = limits;
  const view sums = by(graph_role(g, ON_ATOMS, ROLE_OVERLAP, OVERLAP_WIDTH), ROW_CENTRE);
  add_depths(g, limits.shortest, components(sums, OVERLAP_DEPTH, 1));
  if (limits.seen) add_strangers(g, limits.seen, components(sums, OVERLAP_STRANGERS, 1));
}
