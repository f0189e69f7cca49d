/* AIMNet2 (Anstine et al. 2025). An atom has features a[f][g] and a charge q, or one for each spin. With
 * G[g](r) = gaussians(r) × cosine cutoff, each pass describes the neighbours' a, and from the second on their
 * q:
 *
 *   s[f][g] = Σ_j G[g] a_j[f][g]        v[f][h] = |Σ_g vectors[f][g][h] Σ_j G[g] r̂_ij a_j[f][g]|²
 *
 * An MLP of a_i, q_i, s and v changes a and q, and q is then made to sum to the total charge. After the last
 * pass it gives the energy instead, to which the Coulomb energy of the q is added. */
#include "layers/charges.h"
#include "models/model.h"

#include <math.h>

/* G, then G r̂. */
static view edge_basis(graph *g, settings *s, const knot_grid *grid) {
  const distances at = distances_new(g, grid);
  expr terms[4] = {cosine_envelope(at.geometry, times(at.geometry, 1 / g->cutoff, at.length))};
  for (int k = 0; k < 3; k++)
    terms[1 + k] = mul(at.geometry, terms[0], at.unit[k]);
  const int count = int_setting(s, "radial_basis", 16, 2, 512);
  view shells = gaussian_setting(g, s, at.r, count, 0.8, g->cutoff - (g->cutoff - 0.8) / count, 1);
  formula *f = formula_new(g->arena);
  expr shell = load(f, 0, 0);
  for (int k = 0; k < 4; k++)
    store(f, 0, k, mul(f, shell, load(f, 1, k)));
  return computed(g, f, VIEWS(shells, edge_scalars(g, &at, terms, 4)), shells.channels);
}

/* Puts s and v of `x`, which is read by edge, into `inputs` from `offset` on, and returns where they end. */
static int describe(graph *g, const char *name, view basis, view x, int n_vectors, view inputs, int offset) {
  const int n = x.dim, shells = basis.channels;
  view sums = graph_tensor(g, ON_ATOMS, 3 * n, shells), mixed = graph_tensor(g, ON_ATOMS, 3 * n, n_vectors);
  formula *f = formula_new(g->arena);
  for (int k = 0; k < n; k++)
    for (int m = 0; m < 4; m++) {
      expr feature = load(f, 1, k);
      store(f, m > 0, m ? 3 * k + m - 1 : k, mul(f, feature, load(f, 0, m)));
    }
  graph_formula(g, f, VIEWS(basis, x),
                VIEWS(by(part_of(inputs, offset, n, shells), ROW_CENTRE), by(sums, ROW_CENTRE)));

  f = formula_new(g->arena);
  for (int k = 0; k < n; k++) {
    dense_into(g, NAMED(g, "%s.%d", name, k), components(sums, 3 * k, 3), components(mixed, 3 * k, 3), 1);
    expr square = constant(f, 0);
    for (int m = 3 * k; m < 3 * k + 3; m++)
      square = mul_add(f, load(f, 0, m), load(f, 0, m), square);
    store(f, 0, k, square);
  }
  graph_formula(g, f, VIEWS(mixed), VIEWS(part_of(inputs, offset + n * shells, n, n_vectors)));
  return offset + n * (shells + n_vectors);
}

static void build(graph *g, settings *s) {
  const int passes = int_setting(s, "layers", 3, 2, 8), n = int_setting(s, "channels", 16, 1, 64),
            n_vectors = width_setting(s, "vectors", 12);
  const int spins = spins_setting(g, s), shells = int_setting(s, "radial_basis", 16, 2, 512);
  const knot_grid grid = grid_setting(g, s, (knot_grid){0}, 0);
  view a = graph_element_parameter(g, "embedding", 1, n * shells, 0, 0.25), q = {0};
  for (int t = 0; t < passes; t++) {
    const bool is_last = t + 1 == passes;
    const view basis = edge_basis(g, s, &grid),
               inputs = graph_tensor(g, ON_ATOMS, 1,
                                     (n + (t ? spins : 0)) * (shells + n_vectors) + (t ? spins : 0));
    int end =
        describe(g, "vectors", basis, by(reshaped(a, n, shells), t ? ROW_NEIGHBOUR : ROW_NEIGHBOUR_ELEMENT),
                 n_vectors, inputs, 0);
    if (t)
      add_into(g, q,
               part_of(inputs,
                       describe(g, "charge_vectors", basis, by(q, ROW_NEIGHBOUR), n_vectors, inputs, end),
                       spins, 1));

    mlp_shape shape =
        mlp_setting(s, is_last ? "last_hidden" : "hidden",
                    is_last ? WIDTHS(512, 384, 384, 256, 128, 128) : WIDTHS(512, 384), GELU, true);
    if (!shape.depth)
      fail(g->arena, MLIP_BAD_ARGUMENT, "aimnet2's MLPs need a hidden layer");
    view z = graph_tensor(g, ON_ATOMS, 1, shape.widths[0]);
    if (t)
      dense_into(g, LAYER("own"), a, z, 1);
    if (!t)
      add_into(g, by(dense(g, LAYER("own"), by(a, ROW_SAME), z.channels), ROW_ELEMENT), z);
    dense_into(g, LAYER("neighbours"), inputs, z, 1);
    view hidden = mlp(g, LAYER("mlp"), biased(g, LAYER("bias"), z, GELU), without_first(shape));
    if (is_last) {
      read_out(g, s, "readout", hidden);
      break;
    }
    view next = affine(g, LAYER("update"), hidden, a.channels, t ? GELU : IDENTITY);
    add_into(g, a, next);
    a = next;
    view change = graph_tensor(g, ON_ATOMS, 1, 2 * spins);
    dense_into(g, LAYER("charges"), hidden, change, 0.2);
    q = equilibrate(g, reshaped(biased(g, LAYER("charges.bias"), change, t ? GELU : IDENTITY), 2 * spins, 1),
                    t ? &q : NULL, spins, real_setting(s, "slack", 0, 0, 1));
  }
  read_out_charges(g, s, q);
}

const model_definition aimnet2 = {
    .info = {.name = "aimnet2",
             .has_charges = true,
             .takes_spin = true,
             .has_global_sums = true,
             /* Unlike the sum over all pairs, it works in periodic cells and in LAMMPS. */
             .training_settings = "{\"coulomb\": \"dsf\"}"},
    .build = build,
};
