#include "layers/radial.h"

#include <math.h>

/* The columns of knot_grid.pairs. */
enum { BEND, BEND_WIDTH, KNOT_RATE, FIRST_ROW, N_COLUMNS };

/* A table has one or two segments. One of n intervals has n + 1 samples and n + 3 control points; a spare
 * control point follows the last, for a distance that rounds to the cutoff. */
static int n_samples(const knot_grid *grid) {
  return grid->intervals + (grid->inner ? 2 : 1);
}
static int n_points(const knot_grid *grid) {
  return grid->intervals + (grid->inner ? 7 : 4);
}
static double along(const knot_grid *grid, double r) {
  return grid->in_root ? sqrt(r) : r;
}
double pair_cutoff(const graph *g, const knot_grid *grid, int pair) {
  return grid->cutoffs ? grid->cutoffs[pair] : g->cutoff;
}

int table_of(const graph *g, const knot_grid *grid, int pair) {
  int low = MIN(pair / g->n_elements, pair % g->n_elements),
      high = MAX(pair / g->n_elements, pair % g->n_elements);
  return grid->depends == ANY_PAIR ? 0 : grid->depends == ORDERED_PAIR ? pair : high * (high + 1) / 2 + low;
}

static void lay_out_knots(graph *g, knot_grid *grid) {
  const size_t samples = (size_t)grid->n_tables * n_samples(grid),
               points = (size_t)grid->n_tables * n_points(grid);
  double *r = NEW(g->arena, double, samples), *rows = NEW(g->arena, double, points),
         *weights = NEW(g->arena, double, 2 * STENCIL * points);
  for (int table = 0; table < grid->n_tables; table++)
    for (int outer = !grid->inner; outer < 2; outer++) {
      const bool is_second = outer && grid->inner;
      const int n = outer ? grid->intervals - grid->inner : grid->inner;
      const size_t sample = (size_t)table * n_samples(grid) + is_second * (grid->inner + 1),
                   point = (size_t)table * n_points(grid) + is_second * (grid->inner + 3);
      const double from = along(grid, is_second ? grid->kink : grid->start),
                   to = along(grid, outer ? pair_cutoff(g, grid, grid->pair_of[table]) : grid->kink);
      for (int k = 0; k <= n; k++)
        r[sample + k] = fmax(1e-4, pow(from + (to - from) * k / n, grid->in_root ? 2 : 1));
      for (int k = 0; k < n + 3; k++)
        for (size_t vanishes = 0; vanishes < 2; vanishes++)
          rows[point + k] =
              (double)sample + spline_stencil(k - 1, n, vanishes && outer,
                                              weights + STENCIL * (vanishes * points + point + k));
    }
  grid->samples = graph_constant(g, (int)samples, 1, 1, r);
  grid->stencil_rows = graph_constant(g, (int)points, 1, 1, rows);
  for (int vanishes = 0; vanishes < 2; vanishes++)
    grid->stencil_weights[vanishes] =
        graph_constant(g, (int)points, STENCIL, 1, weights + STENCIL * vanishes * points);
}

void knot_grid_finish(graph *g, knot_grid *grid, int width) {
  enum { MOST_VALUES = 32 << 20 };
  const int n_pairs = g->n_elements * g->n_elements;
  if (grid->cutoffs)
    grid->depends = ORDERED_PAIR;
  grid->n_tables = table_of(g, grid, n_pairs - 1) + 1;
  if ((double)grid->n_tables * grid->intervals * width > MOST_VALUES)
    grid->intervals = 0;
  if (grid->intervals && grid->kink > grid->start) { /* the envelope falls fast beyond it */
    double share = (along(grid, grid->kink) - along(grid, grid->start)) /
                   (along(grid, g->cutoff) - along(grid, grid->start));
    grid->inner =
        MIN(MAX((int)(grid->intervals * share / (3 - 2 * share)), STENCIL), grid->intervals - STENCIL);
  }

  double *values = NEW(g->arena, double, (size_t)n_pairs *N_COLUMNS);
  grid->pair_of = NEW(g->arena, int, grid->n_tables);
  for (int pair = 0; pair < n_pairs; pair++) {
    double *row = values + pair * N_COLUMNS;
    row[BEND] = grid->shortest ? NETWORK_BENDS * grid->shortest[pair] : 0;
    row[BEND_WIDTH] = grid->shortest ? (NETWORK_BENDS - NETWORK_FROZEN) * grid->shortest[pair] : 1;
    row[KNOT_RATE] = (grid->intervals - grid->inner) / (along(grid, pair_cutoff(g, grid, pair)) -
                                                        along(grid, grid->inner ? grid->kink : grid->start));
    row[FIRST_ROW] = table_of(g, grid, pair) * n_points(grid);
    grid->pair_of[table_of(g, grid, pair)] = pair;
  }
  grid->pairs = number_table_new(g, n_pairs, N_COLUMNS, values, ROW_PAIR);
  if (grid->intervals)
    lay_out_knots(g, grid);
}

/* The distance that the network sees. */
static expr softened(formula *f, const knot_grid *grid, expr r) {
  if (!grid->shortest)
    return r;
  expr width = table_entry(f, &grid->pairs, 1, BEND_WIDTH);
  return levelled_off(f, r, table_entry(f, &grid->pairs, 1, BEND), width);
}

/* In intervals from the table's start. */
static expr position_of(formula *f, const knot_grid *grid, expr r) {
  expr u = grid->in_root ? apply(f, TERM_SQRT, r) : r,
       beyond = plus(f, -along(grid, grid->inner ? grid->kink : grid->start), u);
  expr position = mul(f, beyond, table_entry(f, &grid->pairs, 1, KNOT_RATE));
  if (grid->cutoffs)
    position = plus(f, grid->intervals,
                    times(f, -1, apply(f, TERM_RAMP, sub(f, constant(f, grid->intervals), position))));
  if (!grid->inner)
    return position;
  expr inner = times(f, grid->inner / (along(grid, grid->kink) - along(grid, grid->start)),
                     plus(f, -along(grid, grid->start), u));
  expr is_outer = apply(f, TERM_STEP, beyond), outer = mul(f, is_outer, plus(f, grid->inner + 3, position));
  return mul_add(f, one_minus(f, is_outer), inner, outer);
}

view edge_scalars(graph *g, const distances *at, const expr *terms, int count) {
  view y = graph_tensor(g, ON_EDGES, count, 1);
  views *out = &g->ops[at->op].out;
  for (int k = 0; k < count; k++)
    store(at->geometry, out->n, k, terms[k]);
  return out->at[out->n++] = y;
}

static void record_distance(graph *g, const knot_grid *grid, view r) {
  if (!g->radial)
    g->radial = NEW(g->arena, radial_functions, 1);
  radial_functions *radial = g->radial;
  radial->grid = *grid;
  GROW(g->arena, radial->distances, radial->n_distances + 1);
  radial->distances[radial->n_distances++] = r;
}

distances distances_new(graph *g, const knot_grid *grid) {
  formula *f = formula_new(g->arena);
  distances at = {
      .grid = grid, .geometry = f, .op = g->n_ops, .length = length_of(f, 0), .weights = g->vector};
  graph_add_op(g, (op){.kind = OP_FORMULA,
                       .on = ON_EDGES,
                       .in = VIEWS(g->vector, grid->pairs.view),
                       .formula = f,
                       .channels = 1});
  for (int k = 0; k < 3; k++)
    at.unit[k] = divided(f, load(f, 0, k), at.length);
  at.length = softened(f, grid, at.length);
  if (!grid->intervals) {
    at.r = edge_scalars(g, &at, &at.length, 1);
    record_distance(g, grid, at.r);
    return at;
  }

  at.r = grid->samples;
  view position = edge_scalars(g, &at, (expr[]){position_of(f, grid, at.length)}, 1), first = {0};
  if (grid->n_tables > 1)
    first = edge_scalars(g, &at, (expr[]){load(f, 1, FIRST_ROW)}, 1);
  const spline_place place =
      spline_place_new(g, position, grid->n_tables > 1 ? &first : NULL, n_points(grid) - 4);
  at.index = place.index;
  at.weights = place.weights;
  return at;
}

view pair_numbers(graph *g, const distances *at, const double *values) {
  const knot_grid *grid = at->grid;
  if (!grid->intervals)
    return by(graph_constant(g, g->n_elements * g->n_elements, 1, 1, values), ROW_PAIR);
  int rows = grid->n_tables * n_samples(grid);
  double *expanded = NEW(g->arena, double, rows);
  for (int row = 0; row < rows; row++)
    expanded[row] = values[grid->pair_of[row / n_samples(grid)]];
  return graph_constant(g, rows, 1, 1, expanded);
}

view element_row(graph *g, const distances *at, view parameter, bool of_neighbour) {
  const int n = g->n_elements;
  if (!at->grid->intervals && of_neighbour)
    return by(parameter, ROW_NEIGHBOUR_ELEMENT);
  if (!at->grid->intervals) {
    view own = graph_tensor(g, ON_ATOMS, parameter.dim, parameter.channels);
    add_into(g, parameter, own);
    return by(own, ROW_CENTRE);
  }
  double *elements = NEW(g->arena, double, n *n);
  for (int pair = 0; pair < n * n; pair++)
    elements[pair] = of_neighbour ? pair % n : pair / n;
  return graph_lookup(g, parameter, pair_numbers(g, at, elements), NULL, n, 1);
}

static expr weighted_rows(formula *f, int slot, int rows, int dim, int component) {
  expr sum = constant(f, 0);
  for (int k = 0; k < rows; k++) {
    expr weight = load(f, slot + 1, k);
    sum = mul_add(f, weight, load(f, slot, k * dim + component), sum);
  }
  return sum;
}

view tabulated(graph *g, const distances *at, view values, bool vanishes) {
  const knot_grid *grid = at->grid;
  if (!grid->intervals) {
    g->radial->vanish = vanishes;
    return values;
  }
  view nearest = graph_lookup(g, values, grid->stencil_rows, NULL, g->tensors[values.tensor].rows, STENCIL);
  view points = graph_like(g, grid->stencil_rows, values.dim, values.channels);
  formula *f = formula_new(g->arena);
  for (int m = 0; m < values.dim; m++)
    store(f, 0, m, weighted_rows(f, 0, STENCIL, values.dim, m));
  graph_formula(g, f, VIEWS(nearest, grid->stencil_weights[vanishes]), VIEWS(points));
  return points;
}

view on_edges(graph *g, const distances *at, view table) {
  if (at->grid->intervals)
    return nearest_rows(table, (spline_place){.index = at->index});
  radial_functions *radial = g->radial;
  GROW(g->arena, radial->functions, radial->n_functions + 1);
  radial->functions[radial->n_functions++] = (radial_function){table, radial->n_distances - 1};
  return table;
}

expr radial_value(formula *f, const distances *at, view values, int slot, int component) {
  return at->grid->intervals ? weighted_rows(f, slot, 4, values.dim / 4, component)
                             : load(f, slot, component);
}
