#include "layers/charges.h"

#include <math.h>

#define COULOMB 14.399645351950548 /* e²/4πε₀ in eV Å, by CODATA 2014 */

/* Each atom has at least this softness, so that the sum is never zero. */
#define LEAST_SOFTNESS 1e-7

view equilibrate(graph *g, view x, const view *old, int spins, double slack) {
  formula *f = formula_new(g->arena);
  for (int k = 0; k < spins; k++) {
    expr change = load(f, 0, k);
    store(f, 0, k, old ? add(f, change, load(f, 1, k)) : change);
    store(f, 0, spins + k,
          plus(f, slack ? 0 : LEAST_SOFTNESS, mul(f, load(f, 0, spins + k), load(f, 0, spins + k))));
  }
  view own = computed(g, f, VIEWS(x, old ? *old : x), 1), totals = graph_total(g, own);

  f = formula_new(g->arena);
  for (int k = 0; k < spins; k++) {
    expr wanted = load(f, 2, STATE_CHARGE);
    if (spins == 2)
      wanted = times(f, 0.5, (k ? sub : add)(f, wanted, load(f, 2, STATE_UNPAIRED)));
    expr lacking = sub(f, wanted, load(f, 1, k)),
         each = divided(f, lacking, plus(f, slack, load(f, 1, spins + k)));
    expr share = mul(f, each, load(f, 0, spins + k));
    store(f, 0, k, add(f, share, load(f, 0, k)));
  }
  return computed(g, f, VIEWS(own, totals, graph_role(g, ON_ATOMS, ROLE_STATE, STATE_WIDTH)), 1);
}

static expr short_envelope(formula *f, coulomb_method method, expr r) {
  if (method.short_range == 0)
    return constant(f, 0);
  expr x = times(f, 1 / method.short_range, r);
  if (method.has_cosine)
    return cosine_envelope(f, x);
  expr left =
      plus(f, 0.01, apply(f, TERM_RAMP, plus(f, -0.01, one_minus(f, mul(f, x, x))))); /* where it is e^-99 */
  return apply(f, TERM_EXP, one_minus(f, apply(f, TERM_INVERSE, left)));
}

void add_coulomb_energy(graph *g, view q, coulomb_method method) {
  const double a = method.damping, R = g->far_cutoff = method.cutoff;
  formula *f = formula_new(g->arena);
  expr r = length_of(f, 0), potential = apply(f, TERM_INVERSE, r),
       shared = mul(f, potential, short_envelope(f, method, r));
  if (isfinite(R)) {
    const double value = erfc(a * R) / R, slope = (value + M_2_SQRTPI * a * exp(-a * a * R * R)) / R;
    expr damped = mul(f, potential, one_minus(f, apply(f, TERM_ERF, times(f, a, r))));
    potential = add(f, damped, plus(f, -value - slope * R, times(f, slope, r)));
    potential = mul(f, potential, apply(f, TERM_STEP, sub(f, constant(f, R), r)));

    formula *self = formula_new(g->arena);
    store(
        self, 0, 0,
        times(self, -COULOMB * (value + M_2_SQRTPI * a) / 2, mul(self, load(self, 0, 0), load(self, 0, 0))));
    graph_formula(g, self, VIEWS(q), VIEWS(g->energy));
  }
  expr centre = load(f, 1, 0), charges = mul(f, centre, load(f, 2, 0));
  store(f, 0, 0, mul(f, times(f, COULOMB / 2, charges), sub(f, potential, shared)));
  graph_formula(g, f,
                VIEWS(graph_role(g, ON_FAR_EDGES, ROLE_VECTOR, 3), by(q, ROW_CENTRE), by(q, ROW_NEIGHBOUR)),
                VIEWS(by(g->energy, ROW_CENTRE)));
}
