/* acenet's sum over neighbours. A neighbour sends scalars s, and perhaps tensors v of degree 1 and above:
 *
 *   x_j[c]   = s_j[c] + Σ_lm v_j[lm][c] Y[lm](r̂_ij)
 *   A[lm][c] = Σ_j R[l][c](r_ij) (x_j[c] Y[lm](r̂_ij) + 3 v_j[lm][c])
 *
 * The part of v along the edge tells of the angles at the neighbour, and v itself of dihedral angles.
 * Together they cost two multiply-adds for each component of v, and need no radial functions of their own. A
 * full convolution of such features costs several times as much as the rest of the layer. */
#include "layers/equivariant.h"

#define CARRIED_GAIN 3 /* of v beside x Y, in which many terms add up */

/* The inputs of the formula. Y begins with degree 1. */
enum { SENT, RADIAL, SPLINE, HARMONICS };

/* x */
static expr projected_features(formula *f, int n_sent) {
  expr x = n_sent > 0 ? load(f, SENT, 0) : constant(f, 1);
  for (int lm = 1; lm < n_sent; lm++) {
    const expr v = load(f, SENT, lm);
    x = mul_add(f, v, load(f, HARMONICS, lm - 1), x);
  }
  return x;
}

static formula *expansion_formula(graph *g, const distances *at, view radial, int n_sent, int l_max) {
  formula *f = formula_new(g->arena);
  const expr x = projected_features(f, n_sent);
  for (int l = 0; l <= l_max; l++) {
    const expr R = radial_value(f, at, radial, RADIAL, l);
    const expr weighted = mul(f, R, x);
    for (int lm = l * l; lm < count_harmonics(l); lm++) {
      expr sum = l > 0 ? mul(f, weighted, load(f, HARMONICS, lm - 1)) : weighted;
      if (l > 0 && lm < n_sent) {
        const expr weight = times(f, CARRIED_GAIN, R);
        sum = mul_add(f, weight, load(f, SENT, lm), sum);
      }
      store(f, 0, lm, sum);
    }
  }
  return f;
}

view expand(graph *g, const distances *at, view table, view sent) {
  const int l_max = table.dim - 1;
  const view radial = on_edges(g, at, table);
  expr Y[MAX_HARMONICS];
  spherical_harmonics(at->geometry, at->unit, l_max, Y);
  const view harmonics = edge_scalars(g, at, Y + 1, count_harmonics(l_max) - 1);
  /* If nothing is sent, any view can stand in, since it is not read. */
  const views in = VIEWS(sent.dim ? of_neighbour(g, sent) : harmonics, radial, at->weights, harmonics);
  const view A = graph_tensor(g, ON_ATOMS, count_harmonics(l_max), table.channels);
  graph_formula(g, expansion_formula(g, at, radial, sent.dim, l_max), in, VIEWS(by(A, ROW_CENTRE)));
  return A;
}
