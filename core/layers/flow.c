/* Charge only flows along edges, down a potential φ, with a conductance w that falls to zero at the cutoff:
 *
 *   q_i = q⁰_i + (Lφ)_i        (Lφ)_i = Σ_j w(r_ij) (φ_i - φ_j)
 *
 * What one atom gains another loses, and q⁰ does not depend on the positions. So the dipole is
 *
 *   Σ_i q_i r_i = Σ_i q⁰_i r_i - Σ_i φ_i Σ_j w(r_ij) d_ij,
 *
 * and the right side has the same derivatives however the atoms of a periodic cell are wrapped.
 *
 * The network says which charge p_i each atom wants. That is a local matter even where the charge must come
 * from afar, as in a zwitterion. A few steps of Chebyshev's iteration then bring Lφ near to p:
 *
 *   φ_i += τ (p_i - (Lφ)_i) / W_i        W_i = 1 + Σ_j w(r_ij)
 *
 * Each step carries charge one cutoff further. What the p of a molecule sum to stays unplaced.
 *
 * A few such steps cannot carry a wave that is longer than their reach, and that is what polarises a crystal.
 * So each edge also moves some charge directly; see transfers.c. */
#include "layers/flow.h"

#include <math.h>

/* Optimisers move all weights at one pace. This slows the charges, whose noise would disturb the forces. */
#define WANTED_GAIN 0.3
#define ENVELOPE_POWER 16 /* w is near 1 up to 0.85 of the cutoff, so that each step reaches far */
/* The steps are made for the eigenvalues of L / W between these. The first is that of a flow from one end of
 * a molecule to the other, if it is two or three cutoffs long. */
#define SLOWEST_MODE 0.15
#define FASTEST_MODE 1.2

static expr conductance(const graph *g, formula *f, int vector_slot) {
  return polynomial_envelope(f, times(f, 1 / g->cutoff, length_of(f, vector_slot)), ENVELOPE_POWER);
}

/* The components of neighbourhood(). */
enum { SUM_OF_W, SUM_OF_WD, NEIGHBOURHOOD_WIDTH = SUM_OF_WD + 3 };

/* Σ_j w, and Σ_j w d. */
static view neighbourhood(graph *g) {
  formula *f = formula_new(g->arena);
  const expr w = conductance(g, f, 0);
  store(f, 0, SUM_OF_W, w);
  for (int axis = 0; axis < 3; axis++)
    store(f, 0, SUM_OF_WD + axis, mul(f, w, load(f, 0, axis)));
  const view sums = graph_tensor(g, ON_ATOMS, NEIGHBOURHOOD_WIDTH, 1);
  graph_formula(g, f, VIEWS(g->vector), VIEWS(by(sums, ROW_CENTRE)));
  return sums;
}

/* Lφ */
static view gained_charge(graph *g, view phi) {
  enum { VECTOR, CENTRE, NEIGHBOUR };
  formula *f = formula_new(g->arena);
  const expr w = conductance(g, f, VECTOR);
  const expr centre = load(f, CENTRE, 0);
  store(f, 0, 0, mul(f, w, sub(f, centre, load(f, NEIGHBOUR, 0))));
  const view gained = graph_tensor(g, ON_ATOMS, 1, 1);
  graph_formula(g, f, VIEWS(g->vector, by(phi, ROW_CENTRE), by(phi, ROW_NEIGHBOUR)),
                VIEWS(by(gained, ROW_CENTRE)));
  return gained;
}

/* τ is the inverse of a root of Chebyshev's polynomial. Short and long steps take turns, so that no mode
 * grows large on the way. */
static double step_length(int step, int steps) {
  const int root = step % 2 ? steps - 1 - step / 2 : step / 2;
  const double x = cos(M_PI * (root + 0.5) / steps);
  return 2 / (FASTEST_MODE + SLOWEST_MODE + (FASTEST_MODE - SLOWEST_MODE) * x);
}

typedef struct {
  view phi, gained;
} flow;

/* `last` is NULL in the first step. */
static flow next_step(graph *g, view wanted, view sums, const flow *last, double tau) {
  enum { WANTED, SUMS, PHI, GAINED };
  formula *f = formula_new(g->arena);
  expr lacking = load(f, WANTED, 0);
  if (last)
    lacking = sub(f, lacking, load(f, GAINED, 0));
  const expr change = divided(f, times(f, tau, lacking), plus(f, 1, load(f, SUMS, SUM_OF_W)));
  store(f, 0, 0, last ? add(f, change, load(f, PHI, 0)) : change);
  const view phi =
      computed(g, f, last ? VIEWS(wanted, sums, last->phi, last->gained) : VIEWS(wanted, sums), 1);
  return (flow){.phi = phi, .gained = gained_charge(g, phi)};
}

/* q⁰ */
static view starting_charges(graph *g, const double *formal) {
  enum { STATE, OWN, TOTAL };
  views in = VIEWS(graph_role(g, ON_ATOMS, ROLE_STATE, STATE_WIDTH));
  formula *f = formula_new(g->arena);
  expr lacking = load(f, STATE, STATE_CHARGE);
  expr own = constant(f, 0);
  if (formal) {
    const view by_atom = graph_tensor(g, ON_ATOMS, 1, 1);
    add_into(g, by(graph_constant(g, g->n_elements, 1, 1, formal), ROW_ELEMENT), by_atom);
    in.at[in.n++] = by_atom;
    in.at[in.n++] = graph_total(g, by_atom);
    own = load(f, OWN, 0);
    lacking = sub(f, lacking, load(f, TOTAL, 0));
  }
  store(f, 0, 0, mul_add(f, lacking, load(f, STATE, STATE_SHARE), own));
  return computed(g, f, in, 1);
}

/* -φ Σ_j w d */
static view dipole_of_flow(graph *g, view phi, view sums) {
  enum { PHI, SUMS };
  formula *f = formula_new(g->arena);
  const expr factor = times(f, -1, load(f, PHI, 0));
  for (int axis = 0; axis < 3; axis++)
    store(f, 0, axis, mul(f, factor, load(f, SUMS, SUM_OF_WD + axis)));
  return computed(g, f, VIEWS(phi, sums), 1);
}

atom_charges charges_by_flow(graph *g, view drives, view dipoles, const double *formal, int steps) {
  const view by_component = reshaped(drives, FLOW_DRIVES, 1);
  const view wanted = product(g, components(by_component, 0, 1), one_number(g, WANTED_GAIN));
  const view sums = neighbourhood(g);
  flow so_far = next_step(g, wanted, sums, NULL, step_length(0, steps));
  for (int step = 1; step < steps; step++)
    so_far = next_step(g, wanted, sums, &so_far, step_length(step, steps));
  const atom_charges q = {.whole = graph_tensor(g, ON_ATOMS, 1, 1),
                          .carried = starting_charges(g, formal),
                          .dipole = dipole_of_flow(g, so_far.phi, sums)};
  add_into(g, q.carried, q.whole);
  add_into(g, so_far.gained, q.whole);
  add_bond_transfers(g, components(by_component, 1, BOND_FUNCTIONS), q);
  if (dipoles.dim)
    add_dipole_transfers(g, dipoles, q);
  return q;
}
