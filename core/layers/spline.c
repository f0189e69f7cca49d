/* From samples to control points, and from a position to the weights of its four control points. */
#include "layers/spline.h"

/* Expands, in powers of (x - origin), the polynomial that is 1 at x = j and 0 at the other whole numbers from
 * 0 to STENCIL - 1. */
static void expand_lagrange_polynomial(int j, int origin, double taylor[STENCIL]) {
  for (int n = 0; n < STENCIL; n++)
    taylor[n] = n == 0;
  for (int other = 0; other < STENCIL; other++) {
    if (other == j)
      continue;
    /* Multiplies by (x - other) / (j - other). */
    for (int n = STENCIL - 1; n >= 0; n--)
      taylor[n] = (taylor[n] * (origin - other) + (n > 0 ? taylor[n - 1] : 0)) / (j - other);
  }
}

/* Control point k is P + c at knot k, where P is the polynomial through the nearest samples, and
 * c = -P″/6 + P⁗/72. The last three of a function that vanishes are -2c, c and -2c, with the c of the last
 * knot: the spline's value there is (1, 4, 1) / 6 of them and its slope (-1, 0, 1) / 2, so both are zero. */
int spline_stencil(int k, int intervals, bool vanishes, double weights[STENCIL]) {
  const int first = MIN(MAX(k - STENCIL / 2 + 1, 0), intervals + 1 - STENCIL);
  const bool is_at_end = vanishes && k >= intervals - 1;
  for (int j = 0; j < STENCIL; j++) {
    double taylor[STENCIL];
    expand_lagrange_polynomial(j, (is_at_end ? intervals : k) - first, taylor);
    const double c = (taylor[4] - taylor[2]) / 3;
    if (is_at_end)
      weights[j] = k == intervals ? c : -2 * c;
    else
      weights[j] = taylor[0] + c;
  }
  return first;
}

spline_place spline_place_new(graph *g, view position, const view *first, int limit) {
  /* The weight of each control point, in rising powers of the fraction of the interval. */
  static const double cubics[SPLINE_SPAN][4] = {
      {1. / 6, -.5, .5, -1. / 6},
      {2. / 3, 0, -1, .5},
      {1. / 6, .5, .5, -.5},
      {0, 0, 0, 1. / 6},
  };
  /* Only the index is wanted, so any view can stand in for the table. */
  const int index = graph_lookup(g, position, position, first, limit + SPLINE_SPAN, SPLINE_SPAN).lookup;
  /* An op of its own, so that the weights, their derivatives and the lookup split the very same number. */
  formula *f = formula_new(g->arena);
  const expr t = apply(f, TERM_FRACTION, load(f, 0, 0));
  for (int k = 0; k < SPLINE_SPAN; k++)
    store(f, 0, k, polynomial(f, t, cubics[k], COUNT(cubics[k])));
  return (spline_place){.index = index, .weights = computed(g, f, VIEWS(position), 1)};
}

view nearest_rows(view table, spline_place place) {
  table.dim *= SPLINE_SPAN;
  table.lookup = place.index;
  return by(table, ROW_LOOKUP);
}
