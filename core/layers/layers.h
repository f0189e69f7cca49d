/* Building blocks that models share. Each adds a few ops to a graph. */
#pragma once
#include "graph/graph.h"

#define NAMED(g, ...) arena_printf((g)->arena, __VA_ARGS__)

/* ---- dense.c ---- */

typedef enum { IDENTITY, SILU, TANH, SOFTPLUS, SHIFTED_SOFTPLUS, GELU } activation;
expr activation_of(formula *f, activation kind, expr x);

/* y += x W, with a new parameter W whose first values keep the variance, times gain². */
void dense_into(graph *g, const char *name, view x, view y, double gain);
void dense_by_element(graph *g, const char *name, view x, view y, double gain); /* a W for each element */
view dense(graph *g, const char *name, view x, int channels);
view activated(graph *g, view x, activation kind);
/* The same after adding a new parameter. */
view biased(graph *g, const char *name, view x, activation kind);
view affine(graph *g, const char *name, view x, int channels,
            activation kind); /* dense, then biased by NAME.bias */
void add_with_bias(graph *g, const char *name, view x, view y);

typedef struct {
  int depth, widths[8];
  activation activation;
  bool has_bias;
} mlp_shape;
/* Layers NAME.0, NAME.1, …, each with its activation, and its bias as NAME.0.bias. */
view mlp(graph *g, const char *name, view x, mlp_shape shape);
mlp_shape without_first(mlp_shape shape);

view product(graph *g, view a, view b);  /* b may have one channel, or one component */
view one_number(graph *g, double value); /* for all rows */
void add_into(graph *g, view x, view y);
/* Of a formula with one output, on the rows of its first input. If all inputs are constants, so is it. */
view computed(graph *g, formula *f, views in, int channels);

/* `width` numbers for each of `rows` elements or pairs. */
typedef struct {
  view view;
  const double *values;
  int rows;
} number_table;
number_table number_table_new(graph *g, int rows, int width, const double *values, row_map map);
/* A column that is the same in all rows becomes a constant, and is not read. */
expr table_entry(formula *f, const number_table *table, int slot, int column);

/* ---- repulsion.c ---- */

/* Adds screened nuclear repulsion to the energy, switched on below handover[pair], unless that is 0. */
void zbl_repulsion(graph *g, const int *atomic_numbers, const double *handover);
/* The same, but starting with the force that the data has at shortest[pair]: shares[pair] of ZBL's. A pair
 * whose share is 0 is left out. */
void matched_repulsion(graph *g, const int *atomic_numbers, const double *shortest, const double *shares);

/* The same as MACE and NequIP have it: times a polynomial envelope that ends at range[pair]. */
typedef struct {
  const double *terms;     /* four coefficients, then four decay rates */
  const double *screening; /* by element; a pair has the sum */
  const double *range;
  double strength;
  int power;
} tapered_zbl;
void tapered_repulsion(graph *g, const int *atomic_numbers, const tapered_zbl *zbl);

/* Fractions of shortest[pair]. The network levels off between the first two, so it never sees less than their
 * mean: at 0.9, fits have had walls and holes of 70 eV/Å and more. An earlier bend spoils hotter MD than the
 * data's. The repulsion is switched on between the last two. */
#define NETWORK_BENDS 0.96
#define NETWORK_FROZEN 0.92
#define TABLES_BEGIN 0.9
#define REPULSION_BEGINS 0.95
#define REPULSION_WHOLE 0.7
/* Between these, a matched repulsion becomes plain ZBL. */
#define OFFSET_FADES 0.75
#define OFFSET_GONE 0.35

/* ---- Pieces of formulas ---- */

static inline expr length_of(formula *f, int slot) {
  expr square = constant(f, 0);
  for (int k = 0; k < 3; k++)
    square = mul_add(f, load(f, slot, k), load(f, slot, k), square);
  return apply(f, TERM_SQRT, square);
}

static inline expr plus(formula *f, double number, expr x) {
  return add(f, constant(f, number), x);
}
static inline expr one_minus(formula *f, expr x) {
  return sub(f, constant(f, 1), x);
}
static inline expr divided(formula *f, expr x, expr y) {
  return mul(f, x, apply(f, TERM_INVERSE, y));
}
/* x clamped to [0, 1]. */
static inline expr saturate(formula *f, expr x) {
  return one_minus(f, apply(f, TERM_RAMP, one_minus(f, apply(f, TERM_RAMP, x))));
}

/* r above the bend, and a constant from one width below it. With x = (bend - r) / width, its slope between is
 * 1 - 3x² + 2x³. */
static inline expr levelled_off(formula *f, expr r, expr bend, expr width) {
  expr depth = sub(f, bend, r);
  expr x = saturate(f, divided(f, depth, width));
  expr floored = add(f, r, apply(f, TERM_RAMP, sub(f, depth, width)));
  return mul_add(f, width, polynomial(f, x, (const double[]){0, 0, 0, 1, -0.5}, 5), floored);
}

/* Envelopes of x = r / cutoff, which fall from 1 to 0. */
static inline expr cosine_envelope(formula *f, expr x) {
  expr half = apply(f, TERM_SINE, times(f, 0.5, apply(f, TERM_RAMP, one_minus(f, x))));
  return mul(f, half, half);
}

/* Gasteiger's, as (1 - x)³ Σ_{k<p} (k + 1)(k + 2)/2 x^k, which loses no digits near 1. */
enum { MAX_POWER = 64 };
static inline expr polynomial_envelope(formula *f, expr x, int power) {
  double c[MAX_POWER] = {0};
  for (int k = 0; k < power; k++)
    c[k] = (k + 1) * (k + 2) / 2;
  expr left = apply(f, TERM_RAMP, one_minus(f, x));
  return mul(f, mul(f, left, mul(f, left, left)), polynomial(f, one_minus(f, left), c, power));
}
