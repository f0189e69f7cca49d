/* Places the knots. On intervals of length h, the slope of a cubic spline is off by up to h³|f⁗|/125, and its
 * value by h/3 times that. At the ends of a segment, control points are extrapolated, which adds h⁵|f⁽⁶⁾|/6.
 * The differences of exact samples give those derivatives, and a segment is refined until it keeps the bound.
 *
 * Each path of a tensor product has a bound of its own, on the root mean square over its channels. Its scale
 * in a cell is its greatest size there or farther out, where size² = f² + (f′ × 1 Å)². */
#include "tables/tables.h"

#include <float.h>
#include <math.h>

#define CELL_WIDTH 0.25 /* in √Å, at most */
#define INNER_ERROR (1.0 / 125)
#define END_ERROR (1.0 / 6)
#define MARGIN 1.2 /* since a difference is a mean over several intervals */
#define AIM 0.8    /* the share of the bound that a guess aims at, so that it is likely to be the last */
#define LEAST_SAMPLE 1e-9 /* Å, since some bases divide by r */
/* Towards the cutoff a function vanishes, but many neighbours add up. So its scale is at least this fraction
 * of that at the length of a bond. */
#define TAIL_SCALE 0.25
#define BOND_LENGTH 1.5
/* Errors below this fraction of f / h do not count: finer knots would lose more by rounding than they gain.
 */
#define ROUNDING_ERROR (FLT_EPSILON / 4)

enum {
  FIRST_INTERVALS = 6,    /* enough for a sixth difference */
  MOST_INTERVALS = 2048,  /* in a segment */
  MOST_VALUES = 32 << 20, /* in all tables; more would be no faster than the networks, for want of cache */
  FEWEST_ROWS = 160       /* that a table is likely to have */
};

typedef struct {
  arena *scratch;
  const radial_functions *radial;
  exact_functions *exact;
  int n_paths; /* of all functions */
  double *r;
  const double *const *samples; /* of the last segment that was measured */
} fitter;

/* Of one path in one segment. The errors are of the slope. */
typedef struct {
  double size, inner_error, end_error;
} measurement;

/* The samples of one path: its channels at each distance. */
typedef struct {
  const double *x, *r;
  size_t stride;
  int channels;
} curve;

/* The root mean square of the differences of this order, from sample k on. */
static inline double difference(curve f, int k, int order) {
  static const double weights[][7] = {
      [0] = {1}, [1] = {-1, 1}, [4] = {1, -4, 6, -4, 1}, [6] = {1, -6, 15, -20, 15, -6, 1}};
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

/* `amount` is h times the error of the slope over `span` intervals from k on. NaN is an infinite error. */
static double slope_error(curve f, int k, int span, double amount, double value) {
  if (amount <= ROUNDING_ERROR * value)
    return 0;
  return isnan(amount) ? INFINITY : MARGIN * amount * span / (f.r[k + span] - f.r[k]);
}

static measurement measure_curve(curve f, int n) {
  measurement found = {0};
  for (int k = 0; k < n; k++) {
    const double value = difference(f, k, 0), slope = difference(f, k, 1) / (f.r[k + 1] - f.r[k]);
    found.size = MAX(found.size, sqrt(value * value + slope * slope));
    if (k + 4 <= n)
      found.inner_error =
          fmax(found.inner_error, slope_error(f, k, 4, INNER_ERROR * difference(f, k, 4), value));
    if (k == 0 || k + 6 == n)
      found.end_error = fmax(found.end_error, slope_error(f, k, 6, END_ERROR * difference(f, k, 6), value));
  }
  return found;
}

static void measure(fitter *f, int pair, const segment *s, measurement *by_path) {
  const int n = s->intervals;
  RESERVE(f->scratch, f->r, n + 1);
  for (int k = 0; k <= n; k++)
    f->r[k] = fmax(LEAST_SAMPLE, pow(s->from + (s->to - s->from) * k / n, 2));
  f->samples = exact_values(f->exact, pair, f->r, n + 1);
  for (int k = 0; k < f->radial->n_functions; k++) {
    const view v = f->radial->functions[k].values;
    for (size_t m = 0; m < (size_t)v.dim; m++)
      *by_path++ = measure_curve(
          (curve){f->samples[k] + m * v.channels, f->r, (size_t)v.dim * v.channels, v.channels}, n);
  }
}

/* From the samples of the last measurement. */
static void make_control_points(const fitter *f, segment *s, bool vanishes) {
  const int n_points = s->intervals + 3;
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

/* Turns each cell's sizes into scales. */
static void find_scales(const fitter *f, const segment *cells, int n_cells, measurement *found) {
  int bond = 0;
  while (bond + 1 < n_cells && cells[bond].to < sqrt(BOND_LENGTH))
    bond++;
  for (measurement *path = found; path < found + f->n_paths; path++) {
    for (int cell = n_cells - 2; cell >= 0; cell--)
      path[cell * f->n_paths].size = fmax(path[cell * f->n_paths].size, path[(cell + 1) * f->n_paths].size);
    for (int cell = bond + 1; cell < n_cells; cell++)
      path[cell * f->n_paths].size =
          fmax(path[cell * f->n_paths].size, TAIL_SCALE * path[bond * f->n_paths].size);
  }
}

/* How many intervals it takes to use at most `share` of the bound, judging from a measurement on n. */
static int intervals_needed(const fitter *f, const measurement *found, const measurement *scales, int n,
                            double share) {
  int needed = n;
  for (int path = 0; path < f->n_paths; path++)
    for (; needed <= MOST_INTERVALS; needed++) {
      const double h = (double)n / needed;
      const double error = h * h * h * (found[path].inner_error + h * h * found[path].end_error);
      if (error <= share * TABLE_TOLERANCE * scales[path].size)
        break;
    }
  return needed;
}

/* Returns false if the bound cannot be kept. A first pass on few knots gives the scales, and a guess. */
static bool fit_table(fitter *f, int pair, segment *cells, int n_cells, bool may_move_knots,
                      measurement *first) {
  measurement *found = first + (size_t)n_cells * f->n_paths;
  for (int cell = 0; cell < n_cells; cell++) {
    segment coarse = cells[cell];
    coarse.intervals = FIRST_INTERVALS;
    measure(f, pair, &coarse, first + (size_t)cell * f->n_paths);
  }
  find_scales(f, cells, n_cells, first);
  for (int cell = 0; cell < n_cells; cell++) {
    segment *s = &cells[cell];
    const measurement *scales = first + (size_t)cell * f->n_paths;
    const measurement *last = scales;
    do {
      if (may_move_knots)
        s->intervals = intervals_needed(f, last, scales, s->intervals, AIM);
      if (s->intervals > MOST_INTERVALS || (!may_move_knots && last == found))
        return false;
      measure(f, pair, s, found);
      last = found;
    } while (intervals_needed(f, found, scales, s->intervals, 1) > s->intervals);
    make_control_points(f, s, f->radial->vanish && cell == n_cells - 1);
  }
  return true;
}

static bool fit_tables(arena *scratch, table_set *set, const real *weights, bool may_move_knots) {
  const radial_functions *radial = set->model->radial;
  fitter f = {.scratch = scratch, .radial = radial};
  size_t width = 0;
  for (int k = 0; k < radial->n_functions; k++) {
    f.n_paths += radial->functions[k].values.dim;
    width += radial_width(&radial->functions[k]);
  }
  f.exact = exact_functions_new(scratch, set->model, weights);
  measurement *measurements = NEW(scratch, measurement, (size_t)(set->n_cells + 1) * f.n_paths);
  const int n_tables = radial->grid.n_tables;
  set->n_rows = 0;
  for (int table = 0; table < n_tables; table++) {
    if ((set->n_rows + (size_t)(n_tables - table) * FEWEST_ROWS) * width > MOST_VALUES)
      return false;
    segment *cells = set->segments + (size_t)table * set->n_cells;
    if (!fit_table(&f, radial->grid.pair_of[table], cells, set->n_cells, may_move_knots, measurements))
      return false;
    for (segment *s = cells; s < cells + set->n_cells; s++) {
      s->first_row = set->n_rows;
      set->n_rows += s->intervals + 3;
      set->most_intervals = MAX(set->most_intervals, s->intervals);
    }
  }
  return true;
}

/* A cell ends at the kink if there is one, and else at the pair's cutoff. */
static void lay_out_cells(arena *a, table_set *set) {
  const graph *g = set->model;
  const knot_grid *grid = &g->radial->grid;
  const bool has_kink = grid->kink > grid->start;
  const double start = sqrt(grid->start), span = sqrt(has_kink ? grid->kink : g->cutoff) - start;
  const int n_inner = (int)ceil(span / CELL_WIDTH);
  set->n_cells = has_kink ? (int)ceil((sqrt(g->cutoff) - start) / span * n_inner) : n_inner;
  set->segments = NEW(a, segment, (size_t)grid->n_tables * set->n_cells);
  set->cell_rates = NEW(a, double, grid->n_tables);
  for (int table = 0; table < grid->n_tables; table++) {
    const double end = sqrt(pair_cutoff(g, grid, grid->pair_of[table]));
    const double rate = n_inner / (has_kink ? span : end - start);
    set->cell_rates[table] = rate;
    for (int cell = 0; cell < set->n_cells; cell++) {
      const double from = start + cell / rate, to = fmin(from + 1 / rate, end);
      set->segments[(size_t)table * set->n_cells + cell] =
          (segment){.from = from, .to = to, .share = (to - from) * rate, .intervals = FIRST_INTERVALS};
    }
  }
}

table_set *tables_fit(arena *a, arena *scratch, const graph *model, const real *weights) {
  if (!model->radial || !model->radial->n_functions)
    return NULL;
  table_set *set = NEW(a, table_set, 1);
  set->model = model;
  lay_out_cells(a, set);
  return fit_tables(scratch, set, weights, true) ? set : NULL;
}

bool tables_refit(arena *scratch, table_set *set, const real *weights) {
  return fit_tables(scratch, set, weights, false);
}
