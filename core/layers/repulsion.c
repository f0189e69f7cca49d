/* Screened nuclear repulsion, as a part of a model. */
#include "layers/layers.h"
#include "layers/zbl.h"

enum { STRENGTH, SCREENING, RANGE_RATE, N_COLUMNS };

/* `power` is that of a polynomial envelope. With 0 it is a smooth step that only rises as r falls, so that
 * the force is repulsive throughout. */
void tapered_repulsion(graph *g, const int *atomic_numbers, const tapered_zbl *zbl) {
  int n = g->n_elements;
  double *values = NEW(g->arena, double, (size_t)n * n * N_COLUMNS), reach = 0;
  for (int pair = 0; pair < n * n; pair++) {
    double *row = values + pair * N_COLUMNS;
    row[STRENGTH] =
        zbl->strength * atomic_numbers[pair / n] * atomic_numbers[pair % n] / 2; /* a pair is two edges */
    row[SCREENING] = zbl->screening[pair / n] + zbl->screening[pair % n];
    row[RANGE_RATE] = 1 / zbl->range[pair];
    reach = fmax(reach, zbl->range[pair]);
  }
  const number_table table = number_table_new(g, n * n, N_COLUMNS, values, ROW_PAIR);

  formula *f = formula_new(g->arena);
  expr r = length_of(f, 0), reduced = mul(f, r, table_entry(f, &table, 1, SCREENING)),
       screen = constant(f, 0);
  for (int k = 0; k < 4; k++)
    screen =
        add(f, screen, times(f, zbl->terms[k], apply(f, TERM_EXP, times(f, -zbl->terms[4 + k], reduced))));
  expr bare = divided(f, mul(f, screen, table_entry(f, &table, 1, STRENGTH)), r),
       x = mul(f, r, table_entry(f, &table, 1, RANGE_RATE));
  expr depth =
      saturate(f, times(f, REPULSION_BEGINS / (REPULSION_BEGINS - REPULSION_WHOLE), one_minus(f, x)));
  expr envelope = zbl->power ? polynomial_envelope(f, x, zbl->power)
                             : polynomial(f, depth, (const double[]){0, 0, 0, 10, -15, 6}, 6);
  store(f, 0, 0, mul(f, bare, envelope));
  graph_formula(g, f, VIEWS(g->vector, table.view), VIEWS(by(g->energy, ROW_CENTRE)))->reach = reach;
}

void zbl_repulsion(graph *g, const int *atomic_numbers, const double *shortest) {
  int n = g->n_elements;
  double *screening = NEW(g->arena, double, n), *range = NEW(g->arena, double, n *n);
  for (int k = 0; k < n; k++) screening[k] = zbl_screening(atomic_numbers[k]);
  for (int pair = 0; pair < n * n; pair++) range[pair] = REPULSION_BEGINS * shortest[pair];
  tapered_repulsion(g, atomic_numbers, &(tapered_zbl){zbl_terms, screening, range, COULOMB, 0});
}
