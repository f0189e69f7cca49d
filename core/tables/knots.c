/* Places the knots. On intervals of length h, the slope of a cubic spline is off by up to h³|f⁗|/125, and its
 * value by h/3 times that. At the ends of a segment, control points are extrapolated, which adds h⁵|f⁽⁶⁾|/6.
 * The differences of exact samples give those derivatives, and a segment is refined until it keeps the bound.
 *
 * Each path of a tensor product has a bound of its own, on the root mean square over its channels. Its scale
 * in a cell is its greatest size there or farther out, where size² = f² + (f′ × 1 Å)². */
#include "tables/tables.h"

#include <float.h>
#include <math.h>

#define CELL_WIDTH 0.25         /* in √Å, at most */
#define INNER_ERROR (1.0 / 125) /* times h³|f⁗| */
#define END_ERROR (1.0 / 6)     /* times h⁵|f⁽⁶⁾| */
#define MARGIN 1.2              /* since a difference is a mean over several intervals */
#define AIM 0.8 /* the fraction of the bound that a guess aims at, so that it is likely to be the last */
#define LEAST_SAMPLE 1e-9 /* Å, since some bases divide by r */
/* Towards the cutoff a function vanishes, but many neighbours add up. So its scale is at least this fraction
 * of that at the length of a bond. */
#define TAIL_SCALE 0.25
#define BOND_LENGTH 1.5 /* Å */
/* Errors below this fraction of f / h do not count: finer knots would lose more by rounding than they gain.
 */
#define ROUNDING_ERROR (FLT_EPSILON / 4)

enum {
  INNER_ORDER = 4, /* of the differences that give those two errors */
  END_ORDER = 6,
  FIRST_INTERVALS = END_ORDER, /* the fewest that have such a difference */
  MOST_INTERVALS = 2048,       /* in a segment */
  FEWEST_ROWS = 160            /* that a table is likely to have */
};

/* Of one path in one segment. The errors are of the slope. */
typedef struct {
  double size, inner_error, end_error;
} measurement;

typedef struct {
  arena *scratch;
  const radial_functions *radial;
  exact_functions *exact;
  bool may_move_knots;
  int n_cells;
  int n_paths;         /* of all functions */
  measurement *coarse; /* [cell][path], on FIRST_INTERVALS; their sizes become the scales */
  measurement *fine;   /* [path], on the knots that are being tried */
  /* Of the last segment that was measured. */
  double *r;
  const double *const *samples;
} fitter;

/* The samples of one path: its channels at each distance. */
typedef struct {
  const double *x, *r;
  size_t stride;
  int channels;
} curve;

/* The root mean square of the differences of this order, from sample k on. */
static inline double difference(curve f, int k, int order) {
  static const double weights[][END_ORDER + 1] = {
      [0] = {1}, [1] = {-1, 1}, [INNER_ORDER] = {1, -4, 6, -4, 1}, [END_ORDER] = {1, -6, 15, -20, 15, -6, 1}};
  const double *x = f.x + k * f.stride;
  double square = 0;
#pragma omp simd reduction(+ : square) simdlen(8)
  for (int c = 0; c < f.channels; c++) {
    double sum = 0;
#pragma GCC unroll 7
    for (int j = 0; j <= order; j++)
      sum += weights[order][j] * x[j * f.stride + c];
    square += sum * sum;
  }
  return sqrt(square / f.channels);
}

/* The slope's error over `order` intervals from sample k on. NaN counts as an infinite error. */
static inline double slope_error(curve f, int k, int order, double factor, double value) {
  const double h_times_error = factor * difference(f, k, order);
  if (h_times_error <= ROUNDING_ERROR * value)
    return 0;
  return isnan(h_times_error) ? INFINITY : MARGIN * h_times_error * order / (f.r[k + order] - f.r[k]);
}

static measurement measure_curve(curve f, int intervals) {
  measurement found = {0};
  for (int k = 0; k < intervals; k++) {
    const double value = difference(f, k, 0);
    const double slope = difference(f, k, 1) / (f.r[k + 1] - f.r[k]);
    found.size = MAX(found.size, sqrt(value * value + slope * slope));
    if (k + INNER_ORDER <= intervals)
      found.inner_error = fmax(found.inner_error, slope_error(f, k, INNER_ORDER, INNER_ERROR, value));
    if (k == 0 || k + END_ORDER == intervals)
      found.end_error = fmax(found.end_error, slope_error(f, k, END_ORDER, END_ERROR, value));
  }
  return found;
}

/* Samples all functions at a segment's knots. */
static void measure(fitter *f, int pair, const segment *s, measurement *by_path) {
  const int n = s->intervals;
  RESERVE(f->scratch, f->r, n + 1);
  for (int k = 0; k <= n; k++)
    f->r[k] = fmax(LEAST_SAMPLE, pow(s->from + (s->to - s->from) * k / n, 2));
  f->samples = exact_values(f->exact, pair, f->r, n + 1);
  for (int k = 0; k < f->radial->n_functions; k++) {
    const view v = f->radial->functions[k].values;
    for (size_t m = 0; m < (size_t)v.dim; m++) {
      const curve path = {.x = f->samples[k] + m * v.channels,
                          .r = f->r,
                          .stride = (size_t)v.dim * v.channels,
                          .channels = v.channels};
      by_path[m] = measure_curve(path, n);
    }
    by_path += v.dim;
  }
}

/* From the samples of the last measurement. */
static void make_control_points(const fitter *f, segment *s, bool vanishes) {
  const int n_points = count_control_points(s);
  s->points = NEW(f->scratch, real *, f->radial->n_functions);
  for (int k = 0; k < f->radial->n_functions; k++)
    RESERVE(f->scratch, s->points[k], (size_t)n_points * radial_width(&f->radial->functions[k]));
  for (int point = 0; point < n_points; point++) {
    double weights[STENCIL];
    const int first = spline_stencil(point - 1, s->intervals, vanishes, weights);
    for (int k = 0; k < f->radial->n_functions; k++) {
      const size_t width = radial_width(&f->radial->functions[k]);
      const double *x = f->samples[k] + first * width;
      real *y = s->points[k] + point * width;
#pragma omp simd
      for (size_t c = 0; c < width; c++) {
        double sum = 0;
#pragma GCC unroll 6
        for (int j = 0; j < STENCIL; j++)
          sum += weights[j] * x[j * width + c];
        y[c] = (real)sum;
      }
    }
  }
}

static measurement *coarse_in(const fitter *f, int cell) {
  return f->coarse + (size_t)cell * f->n_paths;
}

static void raise_sizes(const fitter *f, int cell, double factor, int other_cell) {
  measurement *own = coarse_in(f, cell);
  const measurement *other = coarse_in(f, other_cell);
  for (int path = 0; path < f->n_paths; path++)
    own[path].size = fmax(own[path].size, factor * other[path].size);
}

/* Turns each cell's sizes into scales. */
static void find_scales(const fitter *f, const segment *cells) {
  for (int cell = f->n_cells - 2; cell >= 0; cell--)
    raise_sizes(f, cell, 1, cell + 1);
  int bond_cell = 0;
  while (bond_cell + 1 < f->n_cells && cells[bond_cell].to < sqrt(BOND_LENGTH))
    bond_cell++;
  for (int cell = bond_cell + 1; cell < f->n_cells; cell++)
    raise_sizes(f, cell, TAIL_SCALE, bond_cell);
}

/* What the error would be if the intervals were h times as long as when it was measured. */
static double predicted_error(measurement found, double h) {
  return h * h * h * (found.inner_error + h * h * found.end_error);
}

/* How many intervals it takes to use at most `fraction` of the bound, judging from a measurement on n. The
 * answer is at least n, and the search ends at MOST_INTERVALS + 1. */
static int intervals_needed(const fitter *f, const measurement *found, const measurement *scales, int n,
                            double fraction) {
  int needed = n;
  for (int path = 0; path < f->n_paths; path++) {
    const double bound = fraction * TABLE_TOLERANCE * scales[path].size;
    while (needed <= MOST_INTERVALS && !(predicted_error(found[path], (double)n / needed) <= bound))
      needed++;
  }
  return needed;
}

static bool keeps_bound(fitter *f, int pair, const segment *s, const measurement *scales) {
  measure(f, pair, s, f->fine);
  return intervals_needed(f, f->fine, scales, s->intervals, 1) == s->intervals;
}

/* Guesses the intervals from the coarse measurement, and then from each finer one until the bound holds. */
static bool refine(fitter *f, int pair, segment *s, const measurement *coarse) {
  s->intervals = intervals_needed(f, coarse, coarse, s->intervals, AIM);
  while (s->intervals <= MOST_INTERVALS) {
    if (keeps_bound(f, pair, s, coarse))
      return true;
    s->intervals = intervals_needed(f, f->fine, coarse, s->intervals, AIM);
  }
  return false;
}

/* Returns false if the bound cannot be kept. */
static bool fit_table(fitter *f, int pair, segment *cells) {
  for (int cell = 0; cell < f->n_cells; cell++) {
    segment few_knots = cells[cell];
    few_knots.intervals = FIRST_INTERVALS;
    measure(f, pair, &few_knots, coarse_in(f, cell));
  }
  find_scales(f, cells);
  for (int cell = 0; cell < f->n_cells; cell++) {
    segment *s = &cells[cell];
    const measurement *coarse = coarse_in(f, cell);
    const bool fits = f->may_move_knots ? refine(f, pair, s, coarse) : keeps_bound(f, pair, s, coarse);
    if (!fits)
      return false;
    make_control_points(f, s, f->radial->vanish && cell == f->n_cells - 1);
  }
  return true;
}

static bool fit_tables(arena *scratch, table_set *set, const real *weights, bool may_move_knots) {
  const radial_functions *radial = set->model->radial;
  int n_paths = 0;
  size_t width = 0;
  for (int k = 0; k < radial->n_functions; k++) {
    n_paths += radial->functions[k].values.dim;
    width += radial_width(&radial->functions[k]);
  }
  fitter f = {.scratch = scratch,
              .radial = radial,
              .exact = exact_functions_new(scratch, set->model, weights),
              .may_move_knots = may_move_knots,
              .n_cells = set->n_cells,
              .n_paths = n_paths,
              .coarse = NEW(scratch, measurement, (size_t)set->n_cells * n_paths),
              .fine = NEW(scratch, measurement, n_paths)};
  const int n_tables = radial->grid.n_tables;
  set->n_rows = 0;
  for (int table = 0; table < n_tables; table++) {
    const size_t likely_rows = set->n_rows + (size_t)(n_tables - table) * FEWEST_ROWS;
    if (likely_rows * width > set->budget)
      return false;
    segment *cells = set->segments + (size_t)table * set->n_cells;
    if (!fit_table(&f, radial->grid.pair_of[table], cells))
      return false;
    for (segment *s = cells; s < cells + set->n_cells; s++) {
      s->first_row = set->n_rows;
      set->n_rows += count_control_points(s);
      set->most_intervals = MAX(set->most_intervals, s->intervals);
    }
  }
  return true;
}

/* A spline cannot follow a kink, such as where a switching function sets in. So the cells are sized for one
 * to end at the kink if there is one, and else at the pair's cutoff. */
static void lay_out_cells(arena *a, table_set *set) {
  const graph *g = set->model;
  const knot_grid *grid = &g->radial->grid;
  const bool has_kink = grid->kink > grid->start;
  const double start = sqrt(grid->start);
  const double span = sqrt(has_kink ? grid->kink : g->cutoff) - start;
  const int n_inner = (int)ceil(span / CELL_WIDTH);
  set->n_cells = has_kink ? (int)ceil((sqrt(g->cutoff) - start) / span * n_inner) : n_inner;
  set->segments = NEW(a, segment, (size_t)grid->n_tables * set->n_cells);
  set->cell_rates = NEW(a, double, grid->n_tables);
  for (int table = 0; table < grid->n_tables; table++) {
    const double end = sqrt(pair_cutoff(g, grid, grid->pair_of[table]));
    const double rate = n_inner / (has_kink ? span : end - start);
    set->cell_rates[table] = rate;
    for (int cell = 0; cell < set->n_cells; cell++) {
      const double from = start + cell / rate;
      const double to = fmin(from + 1 / rate, end);
      set->segments[(size_t)table * set->n_cells + cell] =
          (segment){.from = from, .to = to, .coverage = (to - from) * rate, .intervals = FIRST_INTERVALS};
    }
  }
}

table_set *tables_fit(arena *a, arena *scratch, const graph *model, const real *weights, size_t budget) {
  if (!model->radial || !model->radial->n_functions)
    return NULL;
  table_set *set = NEW(a, table_set, 1);
  set->model = model;
  set->budget = budget;
  lay_out_cells(a, set);
  return fit_tables(scratch, set, weights, true) ? set : NULL;
}

bool tables_refit(arena *scratch, table_set *set, const real *weights) {
  return fit_tables(scratch, set, weights, false);
}
