/* Charge equilibration, and Coulomb's energy on the far edges. */
#include "layers/charges.h"

#include <math.h>

#define COULOMB 14.399645351950548 /* e²/4πε₀ in eV Å, by CODATA 2014 */

/* Without a slack, each atom has at least this softness, so that the sum is never zero. */
#define LEAST_SOFTNESS 1e-7
/* The exponential envelope stops falling where 1 - x² is this small. It is e^-99 there. */
#define LEAST_MARGIN 0.01

/* old + change for each spin, and then the softness for each. */
static view charges_and_softness(graph *g, view x, const view *old, int spins, double least_softness) {
  enum { X, OLD };
  formula *f = formula_new(g->arena);
  for (int k = 0; k < spins; k++) {
    const expr change = load(f, X, k);
    store(f, 0, k, old ? add(f, change, load(f, OLD, k)) : change);
    const expr root = load(f, X, spins + k);
    store(f, 0, spins + k, plus(f, least_softness, mul(f, root, root)));
  }
  return computed(g, f, VIEWS(x, old ? *old : x), 1);
}

/* What the charges of one spin should sum to, from ROLE_STATE in this slot. */
static expr wanted_total(formula *f, int slot, int spin, int spins) {
  const expr charge = load(f, slot, STATE_CHARGE);
  if (spins == 1)
    return charge;
  const expr unpaired = load(f, slot, STATE_UNPAIRED);
  return times(f, 0.5, spin == 0 ? add(f, charge, unpaired) : sub(f, charge, unpaired));
}

view equilibrate(graph *g, view x, const view *old, int spins, double slack) {
  const view own = charges_and_softness(g, x, old, spins, slack ? 0 : LEAST_SOFTNESS);
  const view totals = graph_total(g, own);
  enum { OWN, TOTALS, STATE };
  formula *f = formula_new(g->arena);
  for (int k = 0; k < spins; k++) {
    const expr wanted = wanted_total(f, STATE, k, spins);
    const expr lacking = sub(f, wanted, load(f, TOTALS, k));
    const expr per_softness = divided(f, lacking, plus(f, slack, load(f, TOTALS, spins + k)));
    const expr correction = mul(f, per_softness, load(f, OWN, spins + k));
    store(f, 0, k, add(f, correction, load(f, OWN, k)));
  }
  return computed(g, f, VIEWS(own, totals, graph_role(g, ON_ATOMS, ROLE_STATE, STATE_WIDTH)), 1);
}

static expr short_envelope(formula *f, coulomb_method method, expr r) {
  if (method.short_range == 0)
    return constant(f, 0);
  const expr x = times(f, 1 / method.short_range, r);
  if (method.has_cosine)
    return cosine_envelope(f, x);
  /* max(1 - x², LEAST_MARGIN) */
  const expr excess = apply(f, TERM_RAMP, plus(f, -LEAST_MARGIN, one_minus(f, mul(f, x, x))));
  const expr margin = plus(f, LEAST_MARGIN, excess);
  return apply(f, TERM_EXP, one_minus(f, apply(f, TERM_INVERSE, margin)));
}

/* erfc(aR) / R at the cutoff R, with the damping a. */
static double damped_at_cutoff(coulomb_method method) {
  return erfc(method.damping * method.cutoff) / method.cutoff;
}

/* erfc(ar) / r, less the straight line that makes its value and its slope zero at the cutoff R; 0 beyond. */
static expr damped_shifted_force(formula *f, coulomb_method method, expr r) {
  const double a = method.damping;
  const double R = method.cutoff;
  const double value = damped_at_cutoff(method);
  const double force = (value + M_2_SQRTPI * a * exp(-a * a * R * R)) / R;
  const expr screening = one_minus(f, apply(f, TERM_ERF, times(f, a, r)));
  const expr damped = mul(f, apply(f, TERM_INVERSE, r), screening);
  const expr shifted = add(f, damped, plus(f, -value - force * R, times(f, force, r)));
  return mul(f, shifted, apply(f, TERM_STEP, sub(f, constant(f, R), r)));
}

/* E_i -= (erfc(aR) / 2R + a / √π) q_i² */
static void add_self_energy(graph *g, view q, coulomb_method method) {
  const double factor = -COULOMB * (damped_at_cutoff(method) + M_2_SQRTPI * method.damping) / 2;
  formula *f = formula_new(g->arena);
  const expr charge = load(f, 0, 0);
  store(f, 0, 0, times(f, factor, mul(f, charge, charge)));
  graph_formula(g, f, VIEWS(q), VIEWS(g->energy));
}

/* E_i += ½ Σ_j q_i q_j (potential(r_ij) - envelope(r_ij) / r_ij) */
void add_coulomb_energy(graph *g, view q, coulomb_method method) {
  g->far_cutoff = method.cutoff;
  enum { VECTOR, CENTRE, NEIGHBOUR };
  formula *f = formula_new(g->arena);
  const expr r = length_of(f, VECTOR);
  expr potential = apply(f, TERM_INVERSE, r);
  const expr in_network = mul(f, potential, short_envelope(f, method, r));
  if (isfinite(method.cutoff)) {
    potential = damped_shifted_force(f, method, r);
    add_self_energy(g, q, method);
  }
  const expr centre = load(f, CENTRE, 0);
  const expr charges = mul(f, centre, load(f, NEIGHBOUR, 0));
  const expr remainder = sub(f, potential, in_network);
  store(f, 0, 0, mul(f, times(f, COULOMB / 2, charges), remainder));
  const view vectors = graph_role(g, ON_FAR_EDGES, ROLE_VECTOR, 3);
  graph_formula(g, f, VIEWS(vectors, by(q, ROW_CENTRE), by(q, ROW_NEIGHBOUR)),
                VIEWS(by(g->energy, ROW_CENTRE)));
}
