/* The equivariant RMS layer norm, as Nequix has it (Koker et al. 2025). For each atom, with n irreps:
 *
 *   y[irrep][m][c] = w[irrep][c] x[irrep][m][c] / √(s + ε)
 *   s = Σ_irrep Σ_m Σ_c x[irrep][m][c]² / (n (2l + 1)²)
 *
 * So s is a sum over the channels, and not their mean. */
#include "layers/norm.h"

#define EPSILON 1e-12

/* 1 / √(s + ε) */
static view inverse_size(graph *g, features x) {
  const view s = graph_like(g, x.all, 1, 1);
  for (int k = 0; k < x.kinds.n; k++) {
    const view block = block_of(x, k);
    const double weight = 1. / (x.kinds.n * block.dim * block.dim);
    formula *f = formula_new(g->arena);
    store(f, 0, 0, times(f, weight, sum_of_squares(f, 0, 0, block.dim)));
    graph_formula(g, f, VIEWS(block), VIEWS(s));
  }
  formula *f = formula_new(g->arena);
  const expr root = apply(f, TERM_SQRT, plus(f, EPSILON, load(f, 0, 0)));
  store(f, 0, 0, apply(f, TERM_INVERSE, root));
  return computed(g, f, VIEWS(s), 1);
}

features layer_norm(graph *g, const char *name, features x) {
  enum { FEATURES, WEIGHTS, INVERSE_SIZE };
  const view inverse = inverse_size(g, x);
  const features y = features_new(g, ON_ATOMS, x.kinds);
  for (int k = 0; k < x.kinds.n; k++) {
    const view block = block_of(x, k);
    const char *own_name = NAMED(g, "%s.%s", name, irrep_name(g, x.kinds.at[k]));
    /* The weights start at 1. */
    const view weights = by(graph_parameter(g, own_name, 1, block.channels, 1, 0), ROW_FIRST);
    formula *f = formula_new(g->arena);
    const expr weight = load(f, WEIGHTS, 0);
    const expr factor = mul(f, weight, load(f, INVERSE_SIZE, 0));
    for (int m = 0; m < block.dim; m++)
      store(f, 0, m, mul(f, factor, load(f, FEATURES, m)));
    graph_formula(g, f, VIEWS(block, weights, inverse), VIEWS(block_of(y, k)));
  }
  return y;
}
