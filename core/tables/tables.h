/* Tables with a bounded error, for evaluating a potential. Its radial networks are functions of one distance
 * and a pair of elements, so a context replaces them by cubic B-splines, with knots placed for the weights
 * and the elements at hand. Training has even tables of its own, which follow the weights; see
 * layers/radial.h.
 *
 * A table serves one or more pairs of elements. The range of distances is cut into cells that are even in √r.
 * In each cell, each table has a segment: a spline of its own, with as many even intervals as its functions
 * need there.
 *
 * exact.c evaluates the networks, knots.c makes the segments, and lookup.c makes a graph that reads them. */
#pragma once
#include "backend/algebra.h"
#include "layers/radial.h"
#include "layers/spline.h"

/* The slope of a table is off by at most this fraction of its function's scale, which knots.c defines, in
 * 1/Å. Its value is off by far less. */
#define TABLE_TOLERANCE 1e-5

typedef struct {
  double from, to; /* √r */
  double coverage; /* the fraction of its cell; less than 1 only if the cutoff ends it */
  int intervals;
  int first_row; /* of its control points, in the table */
  real **points; /* by function, as [control point][width]; only between tables_fit and tables_write */
} segment;

static inline int count_control_points(const segment *s) {
  return s->intervals + SPLINE_SPAN - 1;
}

typedef struct {
  const graph *model; /* with its networks on the edges */
  size_t budget;      /* how many values all tables may have */
  int n_cells;        /* of each table */
  int n_rows;         /* of all tables together */
  int most_intervals; /* in any segment */
  segment *segments;  /* [table][cell] */
  double *cell_rates; /* by table: cells for each unit of √r */
  size_t *offsets;    /* by function: of its table, among the engine's weights */
} table_set;

/* ---- knots.c: control points go to `scratch` ---- */

/* NULL if the model has no radial networks, or if their tables would be too large or cannot keep the bound.
 */
table_set *tables_fit(arena *a, arena *scratch, const graph *model, const real *weights, size_t budget);
/* For other weights, on the same knots. Returns whether those still keep the bound. */
bool tables_refit(arena *scratch, table_set *set, const real *weights);

/* ---- lookup.c ---- */

/* The model, reading these tables in place of its networks. They lie after its weights. */
graph *graph_with_tables(arena *a, table_set *set);

/* Copies the control points there. */
void tables_write(const table_set *set, const algebra *device, engine *e, real *weights);

/* ---- exact.c ---- */

typedef struct exact_functions exact_functions;
exact_functions *exact_functions_new(arena *a, const graph *model, const real *weights);
/* Returns each radial function of a pair of elements at n distances, as [n][width], until the next call. */
const double *const *exact_values(exact_functions *e, int pair, const double *r, int n);
