/* Rewrites a model's graph, so that its formulas read splines where they read radial functions. The networks
 * are then of no use, and the plan drops them. */
#include "tables/tables.h"

#include <math.h>

enum { CELL_RATE, FIRST_CELL, PAIR_COLUMNS };
enum { INTERVAL_RATE, FIRST_ROW, CELL_COLUMNS };

typedef struct {
  graph *g;
  const table_set *set;
  number_table pairs;
  view cells;
  view *tables;         /* by function */
  spline_place *places; /* by distance */
} rewriter;

/* Each table has one more cell, which holds all distances from the cutoff on at the end of the last one. */
static void add_cell_tables(rewriter *w) {
  graph *g = w->g;
  const table_set *set = w->set;
  const knot_grid *grid = &g->radial->grid;
  const int n_pairs = g->n_elements * g->n_elements, n_cells = set->n_cells + 1;
  double *by_pair = NEW(g->arena, double, (size_t)n_pairs *PAIR_COLUMNS);
  for (int pair = 0; pair < n_pairs; pair++) {
    const int table = table_of(g, grid, pair);
    by_pair[pair * PAIR_COLUMNS + CELL_RATE] = set->cell_rates[table];
    by_pair[pair * PAIR_COLUMNS + FIRST_CELL] = table * n_cells;
  }
  w->pairs = number_table_new(g, n_pairs, PAIR_COLUMNS, by_pair, ROW_PAIR);

  double *by_cell = NEW(g->arena, double, (size_t)grid->n_tables * n_cells * CELL_COLUMNS), *row = by_cell;
  const segment *s = set->segments;
  for (int table = 0; table < grid->n_tables; table++) {
    for (int cell = 0; cell < set->n_cells; cell++, s++, row += CELL_COLUMNS) {
      row[INTERVAL_RATE] = s->intervals / s->share;
      row[FIRST_ROW] = s->first_row;
    }
    row[FIRST_ROW] = s[-1].first_row + s[-1].intervals;
    row += CELL_COLUMNS;
  }
  w->cells = graph_constant(g, grid->n_tables * n_cells, CELL_COLUMNS, 1, by_cell);
}

/* Spare rows of zeros keep any lookup within the table, whatever the distance. */
static void add_function_tables(rewriter *w, table_set *set) {
  graph *g = w->g;
  const int rows = set->n_rows + set->most_intervals + 1;
  set->offsets = NEW(g->arena, size_t, g->radial->n_functions);
  for (int k = 0; k < g->radial->n_functions; k++) {
    view table = g->radial->functions[k].values;
    const int width = radial_width(&g->radial->functions[k]);
    set->offsets[k] = ROUND_UP(g->n_weights + g->n_table_values, 16);
    g->n_table_values = set->offsets[k] + (size_t)rows * width - g->n_weights;
    table.tensor = graph_add_tensor(
        g, (tensor){
               .role = ROLE_PARAMETER, .rows = rows, .width = width, .name = "", .offset = set->offsets[k]});
    w->tables[k] = table;
  }
}

/* First the cell, and from its row the interval. */
static spline_place locate(const rewriter *w, view r) {
  graph *g = w->g;
  const knot_grid *grid = &g->radial->grid;
  const bool has_several = grid->n_tables > 1;
  view in_cells = graph_like(g, r, 1, 1), first_cell = graph_like(g, r, 1, 1);
  formula *f = formula_new(g->arena);
  expr root = apply(f, TERM_SQRT, load(f, 0, 0));
  store(f, 0, 0, mul(f, plus(f, -sqrt(grid->start), root), table_entry(f, &w->pairs, 1, CELL_RATE)));
  store(f, 1, 0, table_entry(f, &w->pairs, 1, FIRST_CELL));
  graph_formula(g, f, VIEWS(r, w->pairs.view), VIEWS(in_cells, first_cell));
  view cell = graph_lookup(g, w->cells, in_cells, has_several ? &first_cell : NULL, w->set->n_cells + 1, 1);

  view position = graph_like(g, r, 1, 1), first_row = graph_like(g, r, 1, 1);
  f = formula_new(g->arena);
  expr fraction = apply(f, TERM_FRACTION, load(f, 0, 0));
  store(f, 0, 0, mul(f, fraction, load(f, 1, INTERVAL_RATE)));
  store(f, 1, 0, load(f, 1, FIRST_ROW));
  graph_formula(g, f, VIEWS(in_cells, cell), VIEWS(position, first_row));
  return spline_place_new(g, position, &first_row, w->set->most_intervals);
}

/* The weights sum to 1, so Σ w[k] c[k] = c[1] + Σ w[k] (c[k] - c[1]). The slope then comes from small, exact
 * differences, and not from large sums that nearly cancel. */
static expr spline_value(formula *f, int rows_slot, int weights_slot, int dim, int component) {
  const expr base = load(f, rows_slot, dim + component);
  expr sum = base;
  for (int k = 0; k < 4; k++) {
    if (k == 1)
      continue;
    const expr difference = sub(f, load(f, rows_slot, k * dim + component), base);
    sum = mul_add(f, load(f, weights_slot, k), difference, sum);
  }
  return sum;
}

/* A copy of the op in which one input is the four nearest rows of a table. Their weights follow the others.
 */
static op reading_spline(arena *a, op o, int slot, view table, spline_place place) {
  const formula *f = o.formula;
  formula *copy = formula_new(a);
  expr *terms = NEW(a, expr, f->n_terms);
  for (int k = 0; k < f->n_terms; k++) {
    const term t = f->terms[k];
    if (t.kind == TERM_LOAD && t.a == slot)
      terms[k] = spline_value(copy, slot, o.in.n, table.dim, t.b);
    else
      terms[k] = copy_term(copy, t, terms);
  }
  for (const result *r = f->results; r < f->results + f->n_results; r++)
    store(copy, r->slot, r->component, terms[r->value]);
  o.formula = copy;
  o.in.at[slot] = nearest_rows(table, place);
  o.in.at[o.in.n++] = place.weights;
  return o;
}

static void copy_op(rewriter *w, op o) {
  const radial_functions *radial = w->g->radial;
  for (int k = 0; k < radial->n_functions; k++) {
    const radial_function *function = &radial->functions[k];
    for (int slot = 0; slot < o.in.n; slot++)
      if (o.in.at[slot].tensor == function->values.tensor)
        o = reading_spline(w->g->arena, o, slot, w->tables[k], w->places[function->distance]);
  }
  graph_add_op(w->g, o);
  for (int k = 0; k < radial->n_distances; k++)
    if (o.out.at[0].tensor == radial->distances[k].tensor)
      w->places[k] = locate(w, radial->distances[k]);
}

graph *graph_with_tables(arena *a, table_set *set) {
  const graph *model = set->model;
  rewriter w = {.g = graph_copy(a, model),
                .set = set,
                .tables = NEW(a, view, model->radial->n_functions),
                .places = NEW(a, spline_place, model->radial->n_distances)};
  w.g->n_ops = 0;
  add_cell_tables(&w);
  add_function_tables(&w, set);
  for (int index = 0; index < model->n_ops; index++)
    copy_op(&w, model->ops[index]);
  return w.g;
}

void tables_write(const table_set *set, const algebra *device, engine *e, real *weights) {
  const radial_functions *radial = set->model->radial;
  const segment *end = set->segments + (size_t)radial->grid.n_tables * set->n_cells;
  for (int k = 0; k < radial->n_functions; k++) {
    const size_t width = radial_width(&radial->functions[k]);
    for (const segment *s = set->segments; s < end; s++)
      device->copy(e, weights + set->offsets[k] + s->first_row * width, s->points[k],
                   (s->intervals + 3) * width * sizeof(real));
  }
}
