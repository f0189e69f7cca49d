#include "layers/spline.h"

/* Control point k is P - P''/6 + P⁗/72 at k, with P the polynomial through the nearest samples.
 * Round the end of a function that vanishes, only the even derivatives there count.
 */
int spline_stencil(int k, int intervals, bool vanishes, double weights[STENCIL]) {
  const int first = MIN(MAX(k - STENCIL / 2 + 1, 0), intervals + 1 - STENCIL);
  const bool at_end = vanishes && k >= intervals - 1;
  for (int j = 0; j < STENCIL; j++) {
    double taylor[STENCIL] = {1}; /* of Lagrange's polynomial for sample j */
    for (int other = 0; other < STENCIL; other++)
      for (int n = STENCIL - 1; n >= 0 && other != j; n--)
        taylor[n] =
            (taylor[n] * ((at_end ? intervals : k) - first - other) + (n ? taylor[n - 1] : 0)) / (j - other);
    const double correction = (taylor[4] - taylor[2]) / 3;
    weights[j] = !at_end ? taylor[0] + correction : k == intervals ? correction : -2 * correction;
  }
  return first;
}

spline_place spline_place_new(graph *g, view position, const view *first, int limit) {
  static const double cubics[4][4] = {
      {1. / 6, -.5, .5, -1. / 6}, {2. / 3, 0, -1, .5}, {1. / 6, .5, .5, -.5}, {0, 0, 0, 1. / 6}};
  const int index = graph_lookup(g, position, position, first, limit + 4, 4).lookup;
  /* An op of its own, so that weights, their slopes and the lookup split the very same number. */
  formula *f = formula_new(g->arena);
  expr t = apply(f, TERM_FRACTION, load(f, 0, 0));
  for (int k = 0; k < 4; k++)
    store(f, 0, k, polynomial(f, t, cubics[k], 4));
  return (spline_place){index, computed(g, f, VIEWS(position), 1)};
}

view nearest_rows(view table, spline_place place) {
  table.dim *= 4;
  table.lookup = place.index;
  return by(table, ROW_LOOKUP);
}
