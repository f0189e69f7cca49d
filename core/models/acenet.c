/* acenet: layers of atomic cluster expansion, joined by scalar messages. Each layer, for atom i:
 *
 *   A[lm][c] = Σ_j R[l][c](r_ij) Y[lm](r̂_ij) (embedding[Z_j][c] + s_j[c])
 *   B[lm]    = (A[lm] × gate[Z_i]) · mix[l]
 *   a        = silu(invariants(B) · W + s_i · U + bias[Z_i]) - silu(bias[Z_i])
 *   a       += silu(a · D)
 *   E_i     += scale × a · readout
 *   s_i     += a · V
 *
 * The state s starts at zero, and it is all that crosses edges and ranks. The invariants are bounded, and so
 * the energy is: stacked cubics would make walls and holes of thousands of eV just outside the data. */
#include "models/model.h"

static view activate(graph *g, view z, view bias) {
  formula *f = formula_new(g->arena);
  expr b = load(f, 1, 0), shifted = activation_of(f, SILU, add(f, b, load(f, 0, 0)));
  store(f, 0, 0, sub(f, shifted, activation_of(f, SILU, b)));
  return computed(g, f, VIEWS(z, bias), z.channels);
}

static void build(graph *g, settings *s) {
  const int layers = int_setting(s, "layers", 3, 1, 8), l_max = int_setting(s, "l_max", 3, 1, L_LIMIT);
  const int channels = width_setting(s, "channels", 32), hidden = width_setting(s, "hidden", 64);
  const bool has_gate =
      flag_setting(s, "gate", g->n_elements > 1); /* with one element, the mix does the same */
  const mlp_shape radial = mlp_setting(s, "radial_hidden", WIDTHS(32), SILU, false);
  bessel_basis basis = bessel_setting(s, 8, 5, 1);
  basis.envelope_last = true;
  /* It is trained as its coarse table, in float64 too. */
  const knot_grid grid = grid_setting(
      g, s, (knot_grid){.intervals = int_setting(s, "intervals", 48, 8, 4096), .in_root = true}, 1);
  const double bound = real_setting(s, "bound", 3, 0.1, 1e6);
  const irreps kinds = natural_irreps(channels, l_max);
  g->budget = 0;

  view state = {0};
  for (int t = 0; t < layers; t++) {
    view embedding = graph_element_parameter(g, LAYER("embedding"), 1, channels, 0, 1);
    features h = {natural_irreps(channels, 0), by(embedding, ROW_NEIGHBOUR_ELEMENT)};
    if (t > 0) {
      h.all = graph_like(g, state, 1, channels);
      add_into(g, embedding, h.all);
      add_into(g, state, h.all);
      h.all = by(h.all, ROW_NEIGHBOUR);
    }
    const distances at = distances_new(g, &grid);
    view R = mlp(g, LAYER("radial"), bessel(g, &at, &basis), radial);
    R = tabulated(g, &at, product(g, R, bessel_envelope(g, &at, &basis, neighbour_gain(s))), true);
    features A = {kinds, convolve(g, LAYER("radial"), &at, R, h, (filter){l_max, true}, kinds).whole[0]},
             B = features_new(g, ON_ATOMS, kinds);
    if (has_gate)
      A.all = product(g, A.all, graph_element_parameter(g, LAYER("gate"), 1, channels, 1, 0.5));
    linear_into(g, LAYER("mix"), A, B, false, 1);

    view z = graph_tensor(g, ON_ATOMS, 1, hidden);
    dense_into(g, LAYER("invariants"),
               flattened(invariants(g, reshaped(B.all, A.all.dim, channels), l_max, bound)), z, 0.4);
    if (t > 0)
      dense_into(g, LAYER("state"), state, z, 0.3);
    view first = activate(g, z, graph_element_parameter(g, LAYER("bias"), 1, hidden, 0, 0.3));
    view a = activated(g, dense(g, LAYER("deep"), first, hidden), SILU);
    add_into(g, first, a);
    read_out(g, s, LAYER("readout"), a);

    if (t + 1 < layers) {
      view next = graph_like(g, a, 1, channels);
      dense_into(g, LAYER("update"), a, next, 0.6);
      if (t > 0)
        add_into(g, state, next);
      state = next;
    }
  }
}

const model_definition acenet = {
    .info = {.name = "acenet", .has_local_heat_flux = true, .takes_neighbours = true},
    .build = build,
};
