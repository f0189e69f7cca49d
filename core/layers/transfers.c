/* An edge gives its centre the charge t_ij = -t_ji, so that q_i += Σ_j t_ij and μ -= ½ Σ_ij t_ij d_ij. There
 * are two kinds. One goes by the network's scalars u, through fixed radial functions b:
 *
 *   t_ij = Σ_k (u_ik - u_jk) b_k(r_ij)
 *
 * The other lets point charges stand for the dipole m of an atom's own electrons, such as a lone pair's:
 *
 *   t_ij = -w(r_ij) (p_i + p_j) · d_ij        p_i = (M_i + ε)⁻¹ m_i        M_i = Σ_j w(r_ij) d_ij d_ijᵀ
 *
 * This adds Σ_i M_i p_i to μ, which is nearly Σ_i m_i. It spreads over all neighbours, so each charge changes
 * little. Across a flat molecule it can add nothing. */
#include "layers/transfers.h"

/* Optimisers move all weights at one pace. These slow the charges, whose noise would disturb the forces. */
#define BOND_GAIN 0.2
#define DIPOLE_GAIN 0.03
#define EPSILON 0.5      /* Å² */
#define ENVELOPE_POWER 2 /* of w */

/* The inputs of a formula for t. */
enum { VECTOR, CENTRE, NEIGHBOUR };

/* `t` is a term of f, which reads `drive` at both ends of the edge. */
static void add_transfers(graph *g, formula *f, expr t, view drive, atom_charges q) {
  enum { CHARGE, DIPOLE };
  store(f, CHARGE, 0, t);
  const expr half = times(f, -0.5, t);
  for (int axis = 0; axis < 3; axis++)
    store(f, DIPOLE, axis, mul(f, half, load(f, VECTOR, axis)));
  graph_formula(g, f, VIEWS(g->vector, by(drive, ROW_CENTRE), by(drive, ROW_NEIGHBOUR)),
                VIEWS(by(q.whole, ROW_CENTRE), by(q.dipole, ROW_CENTRE)));
}

/* r / cutoff */
static expr reduced_length(const graph *g, formula *f) {
  return times(f, 1 / g->cutoff, length_of(f, VECTOR));
}

/* ---- By scalars ---- */

/* Bernstein's polynomial of x = r / cutoff, which ends at least as smoothly as (1 - x)³. Later ones reach
 * more neighbours, and so are scaled down. */
static expr bond_function(formula *f, expr x, int k) {
  const int degree = BOND_FUNCTIONS + 2;
  const expr left = apply(f, TERM_RAMP, one_minus(f, x));
  double binomial = 1;
  for (int n = 0; n < k; n++)
    binomial = binomial * (degree - n) / (n + 1);
  expr b = constant(f, BOND_GAIN * binomial / (k + 1));
  for (int n = 0; n < degree; n++)
    b = mul(f, b, n < k ? x : left);
  return b;
}

void add_bond_transfers(graph *g, view u, atom_charges q) {
  formula *f = formula_new(g->arena);
  const expr x = reduced_length(g, f);
  expr t = constant(f, 0);
  for (int k = 0; k < BOND_FUNCTIONS; k++) {
    const expr centre = load(f, CENTRE, k);
    const expr difference = sub(f, centre, load(f, NEIGHBOUR, k));
    t = mul_add(f, difference, bond_function(f, x, k), t);
  }
  add_transfers(g, f, t, u, q);
}

/* ---- By dipoles ---- */

static expr edge_weight(const graph *g, formula *f) {
  return polynomial_envelope(f, reduced_length(g, f), ENVELOPE_POWER);
}

/* The place of entry a, b in the lower triangle of a symmetric matrix. Both count modulo 3. */
static int in_triangle(int a, int b) {
  const int row = MAX(a % 3, b % 3);
  return row * (row + 1) / 2 + MIN(a % 3, b % 3);
}

/* M, as its lower triangle. */
static view second_moments(graph *g) {
  formula *f = formula_new(g->arena);
  const expr w = edge_weight(g, f);
  for (int a = 0; a < 3; a++) {
    const expr weighted = mul(f, w, load(f, VECTOR, a));
    for (int b = 0; b <= a; b++)
      store(f, 0, in_triangle(a, b), mul(f, weighted, load(f, VECTOR, b)));
  }
  const view M = graph_tensor(g, ON_ATOMS, f->n_results, 1);
  graph_formula(g, f, VIEWS(g->vector), VIEWS(by(M, ROW_CENTRE)));
  return M;
}

/* The inputs of the formula for p. */
enum { MOMENTS, WANTED };

/* (M + ε)[a][b] */
static expr shifted_moment(formula *f, int a, int b) {
  return plus(f, a % 3 == b % 3 ? EPSILON : 0, load(f, MOMENTS, in_triangle(a, b)));
}

static expr product_of_moments(formula *f, int a, int b, int c, int d) {
  const expr first = shifted_moment(f, a, b);
  return mul(f, first, shifted_moment(f, c, d));
}

static expr cofactor(formula *f, int a, int b) {
  const expr diagonal = product_of_moments(f, a + 1, b + 1, a + 2, b + 2);
  return sub(f, diagonal, product_of_moments(f, a + 1, b + 2, a + 2, b + 1));
}

/* p, by Cramer's rule. */
static view polarising_drives(graph *g, view m) {
  formula *f = formula_new(g->arena);
  expr determinant = constant(f, 0);
  for (int b = 0; b < 3; b++) {
    const expr entry = shifted_moment(f, 0, b);
    determinant = mul_add(f, entry, cofactor(f, 0, b), determinant);
  }
  const expr factor = times(f, DIPOLE_GAIN, apply(f, TERM_INVERSE, determinant));
  for (int a = 0; a < 3; a++) {
    expr sum = constant(f, 0);
    for (int b = 0; b < 3; b++) {
      const expr wanted = load(f, WANTED, b);
      sum = mul_add(f, wanted, cofactor(f, a, b), sum);
    }
    store(f, 0, a, mul(f, factor, sum));
  }
  return computed(g, f, VIEWS(second_moments(g), m), 1);
}

void add_dipole_transfers(graph *g, view m, atom_charges q) {
  const view p = polarising_drives(g, m);
  formula *f = formula_new(g->arena);
  expr along = constant(f, 0);
  for (int axis = 0; axis < 3; axis++) {
    const expr centre = load(f, CENTRE, axis);
    const expr both = add(f, centre, load(f, NEIGHBOUR, axis));
    along = mul_add(f, both, load(f, VECTOR, axis), along);
  }
  add_transfers(g, f, times(f, -1, mul(f, along, edge_weight(g, f))), p, q);
}
