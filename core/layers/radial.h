/* Functions of a distance and, if need be, of its two elements. A model builds one from `distances.r` with
 * any ops, and does not know where that is: on the knots of a cubic B-spline table, which is read inside the
 * kernels on edges and follows the weights as they are trained; or on the edges themselves, which is exact.
 * From the exact form, a context that does not train makes tables with a bounded error; see tables/tables.h.
 *
 *   distances at = distances_new(g, &grid);
 *   view values = on_edges(g, &at, dense(g, "w", tabulated(g, &at, f(at.r), true), width));
 *   … radial_value(formula, &at, values, slot, k), with at.weights in the next slot */
#pragma once
#include "layers/spline.h"

typedef enum { ANY_PAIR, UNORDERED_PAIR, ORDERED_PAIR } pair_dependence;

typedef struct {
  int intervals; /* 0: no tables */
  pair_dependence depends;
  bool in_root; /* knots are even in √r, so finer where bonds are stiff */
  double start; /* the least distance that is ever looked up */
  double kink;  /* a distance at which the curvature jumps, or 0 */
  /* By pair, or NULL: the least distance that training saw. Well below it, the distance that the network sees
   * stops falling, so that it cannot extrapolate a hole. */
  const double *shortest;
  const double *cutoffs; /* by pair, or NULL */

  /* The rest is set by knot_grid_finish. */
  int n_tables, inner; /* the latter: intervals below the kink */
  int *pair_of;        /* by table */
  number_table pairs;
  view samples, stencil_rows, stencil_weights[2];
} knot_grid;

/* Gives up tables if `width` functions would make them too large. */
void knot_grid_finish(graph *g, knot_grid *grid, int width);
int table_of(const graph *g, const knot_grid *grid, int pair);
double pair_cutoff(const graph *g, const knot_grid *grid, int pair);

/* What a graph without tables records, so that they can be made later. */
typedef struct {
  view values;  /* on edges */
  int distance; /* which one it is a function of */
} radial_function;

static inline int radial_width(const radial_function *f) {
  return f->values.dim * f->values.channels;
}

typedef struct radial_functions {
  knot_grid grid;
  view *distances; /* on edges; each is the first output of its op */
  radial_function *functions;
  int n_distances, n_functions;
  bool vanish; /* at the cutoff, with their slopes */
} radial_functions;

/* Each layer should make its own: what edges hold is never kept from stage to stage. */
typedef struct {
  const knot_grid *grid;
  view r;       /* on knots or edges */
  view weights; /* on edges, of four control points */
  /* The op on each edge's vector, which can give more. */
  formula *geometry;
  expr length, unit[3];
  int op, index;
} distances;

distances distances_new(graph *g, const knot_grid *grid);
/* Terms of at->geometry, as a tensor on edges. */
view edge_scalars(graph *g, const distances *at, const expr *terms, int count);

/* What lies where `at->r` does: a number for each pair, and a parameter for the centre's or the neighbour's
 * element. */
view pair_numbers(graph *g, const distances *at, const double *values);
view element_row(graph *g, const distances *at, view parameter, bool of_neighbour);

/* From values to control points; linear maps may follow. With `vanishes`, value and slope end at exactly 0.
 */
view tabulated(graph *g, const distances *at, view values, bool vanishes);
view on_edges(graph *g, const distances *at, view table);
expr radial_value(formula *f, const distances *at, view values, int slot, int component);

/* ---- bases.c ---- */

typedef struct {
  int count;
  const double *frequencies; /* in units of π / cutoff */
  double decay; /* the kth amplitude is (2 / k)^decay, so that training prefers smooth functions */
  int power;    /* of the polynomial envelope; or 0, for XPLOR's from the grid's kink on */
  /* Or NULL: a, q and p of r → 1 / (1 + a x^q / (1 + x^(q - p))), with x = r / the mean of two radii. */
  const double *agnesi, *radii;
  bool envelope_last; /* it is left out here, for the model to apply after its network */
} bessel_basis;

/* amplitude × 2 sin(frequency × r) / r, times the envelope. */
view bessel(graph *g, const distances *at, const bessel_basis *basis);
view bessel_envelope(graph *g, const distances *at, const bessel_basis *basis, double gain);
/* exp(-rate × (r - centre)²) */
view gaussians(graph *g, view r, const double *centres, const double *rates, int count);
view cosine_cutoff(graph *g, view r, double gain);
