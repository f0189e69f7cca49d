/* Features that turn with the structure, in the basis of harmonics.h. An irrep is the 2l + 1 components that
 * turn among themselves; a path is one way to couple an irrep with the harmonics of one l into another irrep.
 */
#pragma once
#include "layers/harmonics.h"
#include "layers/radial.h"

enum { MAX_IRREPS = 2 * (L_LIMIT + 1) };

/* Parities, as the sign that a feature takes when the structure is inverted. */
enum { EVEN = 1, ODD = -1 };

/* That of the harmonics of degree l. */
static inline int natural_parity(int l) {
  return l % 2 ? ODD : EVEN;
}

typedef struct {
  int channels, l, parity;
} irrep;

/* No two have the same l and parity. */
typedef struct {
  int n;
  irrep at[MAX_IRREPS];
} irreps;

/* One tensor, with each irrep in turn as [2l + 1][channels]. */
typedef struct {
  irreps kinds;
  view all;
} features;

/* ---- features.c ---- */

irreps natural_irreps(int channels, int l_max);          /* 0e, 1o, 2e, … */
irreps irreps_of_both_parities(int channels, int l_max); /* 0e, 0o, 1e, 1o, … */
int find_irrep(const irreps *kinds, int l, int parity);  /* its index, or -1 */
const char *irrep_name(graph *g, irrep kind);            /* such as "1o" */
features features_new(graph *g, domain on, irreps kinds);
/* Even scalars that are a parameter of each element. */
features embedding_features(graph *g, const char *name, int channels);
/* The part of x that is its kth irrep. */
view block_of(features x, int k);

typedef enum { SHARED_WEIGHTS, WEIGHTS_BY_ELEMENT } weight_sharing;
/* dense_into, or dense_by_element. */
void mix_channels(graph *g, const char *name, view x, view y, weight_sharing sharing, double gain);
/* y += x W for each irrep that both have, with W named NAME.1o and so on. */
void linear_into(graph *g, const char *name, features x, features y, weight_sharing sharing, double gain);

/* ---- convolution.c ---- */

/* The harmonics of an edge, up to l_max. Without `has_parity` they count as even, so that any l couple. */
typedef struct {
  int l_max;
  bool has_parity;
  bool is_solid; /* they are those of the edge's vector, r^l Y(r̂), and not of its direction */
} filter;

/* Whether `from` ⊗ Y[l] has a part that is `to`. */
bool couples(filter harmonics, irrep from, int l, irrep to);
int count_paths(filter harmonics, irrep from, irrep to);
/* kinds[t] are the irreps after t layers, up to t = `layers`. Takes out, between the first and the last,
 * those that nothing reaches and those that reach nothing. */
void drop_idle_irreps(irreps *kinds, int layers, filter harmonics);

/* of[i][k] is [2l + 1][paths × channels], from irrep i to irrep k, with paths by rising l of the harmonic. */
typedef struct {
  irreps from, to;
  view of[MAX_IRREPS][MAX_IRREPS]; /* without paths, dim is 0 */
  view whole[MAX_IRREPS];          /* all from irrep i */
} messages;

/* Σ_j R[path][c](r_ij) (x_j[c] ⊗ Y(r̂_ij)), where R = hidden · NAME.1o and so on, by the irrep of x. `x` is
 * read through its row map, and `hidden` is tabulated. */
messages convolve(graph *g, const char *name, const distances *at, view hidden, features x, filter harmonics,
                  irreps to);
/* The messages times a number for each atom. */
messages scaled_messages(graph *g, messages m, view factor);
/* y += messages · NAME.1o.2e and so on, by the irreps that they come from and go to. */
void mix_messages(graph *g, const char *name, const messages *m, features y, weight_sharing sharing,
                  double gain);

/* ---- expansion.c ---- */

/* A cheap relative of `convolve`. `table` has the radial functions, tabulated, as [l][channels], and the
 * result is [lm][channels]. So is `sent`, by atom or by element, up to no higher a degree. If its dim is 0,
 * every neighbour sends the scalar 1. */
view expand(graph *g, const distances *at, view table, view sent);

/* ---- invariants.c and contraction.c: polynomials of each channel of x, which has the natural irreps, as
 * [lm][channels] ---- */

/* The invariant ones of first, second and third order, of x / √(1 + |x|² / bound²). Triple products are left
 * out if their three l add up to more than `degree_sum`. */
view invariants(graph *g, view x, int l_max, int degree_sum, double bound);
/* Σ coupling[a][b][c] x[l1][a] x[l2][b] x[l3][c] for l1 <= l2 <= l3, in a formula that has x in slot 0. */
expr triple_product(formula *f, int l1, int l2, int l3);

/* 1 / (1 + square / bound²): the square of the factor that makes a vector level off at the norm `bound`. */
static inline expr square_damping(formula *f, expr square, double bound) {
  return apply(f, TERM_INVERSE, plus(f, 1, times(f, 1 / (bound * bound), square)));
}

/* ((x[l1] ⊗ x[l2])[pair] ⊗ x[l3])[L]. One of second order has no l3, and one of first order no l2 either. */
typedef struct {
  int L, l1, l2, pair, l3;
} monomial;
enum { NO_FACTOR = -1, MAX_MONOMIALS = 512 };

/* Lists a basis of the polynomials, up to an order of at most 3, that turn like the natural irreps up to
 * L_max. Returns their number. */
int list_monomials(arena *a, int l_max, int L_max, int order, monomial *list);
/* The sums of those monomials, with weights that may be by element. x is first multiplied by `scale`, unless
 * that is NULL, and then levels off at the norm `bound`, which may be infinite. */
features symmetric_contraction(graph *g, const char *name, view x, const view *scale, double bound,
                               const monomial *list, int count, weight_sharing sharing);
