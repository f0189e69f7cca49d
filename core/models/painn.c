/* PaiNN (Schütt et al. 2021), with scalars q and vectors μ. Each layer, for atom i:
 *
 *   a, b, c = dense(gaussians(r_ij)) × cosine cutoff × mlp(q_j)
 *   q_i += Σ_j a                    μ_i += Σ_j b r̂_ij + c μ_j
 *   v, w = μ_i · mix                a, b, c = mlp(q_i, |v|)
 *   q_i += a + c v·w                μ_i += b w
 *
 * q starts as an embedding and μ at zero, and E_i = scale × mlp(q_i) · readout. A state is q, then μ. */
#include "models/model.h"

static view pass_messages(graph *g, settings *s, const knot_grid *grid, int t, view state) {
  const int C = state.channels, n = t ? 3 : 2; /* c is of no use while μ is zero */
  const distances at = distances_new(g, grid);
  view W = affine(g, LAYER("filter"), gaussian_setting(g, s, at.r, 20, 0, g->cutoff, 0.5), n * C, IDENTITY);
  W = on_edges(
      g, &at,
      reshaped(tabulated(g, &at, product(g, W, cosine_cutoff(g, at.r, 2 * neighbour_gain(s))), true), n, C));
  view hidden = affine(g, LAYER("message.0"), by(components(state, 0, 1), ROW_SAME), C, SILU);
  view sent = reshaped(affine(g, LAYER("message.1"), hidden, n * C, IDENTITY), n, C),
       next = graph_tensor(g, ON_ATOMS, 4, C);
  add_into(g, state, components(next, 0, state.dim));

  formula *f = formula_new(g->arena);
  expr parts[3];
  for (int k = 0; k < n; k++) {
    expr weight = radial_value(f, &at, W, 0, k);
    parts[k] = mul(f, weight, load(f, 2, k));
  }
  store(f, 0, 0, parts[0]);
  for (int k = 0; k < 3; k++) {
    expr along = mul(f, parts[1], load(f, 3, k));
    store(f, 0, 1 + k, t ? mul_add(f, parts[2], load(f, 4, k), along) : along);
  }
  sent = by(sent, t ? ROW_NEIGHBOUR : ROW_NEIGHBOUR_ELEMENT);
  graph_formula(g, f,
                VIEWS(W, at.weights, sent, edge_scalars(g, &at, at.unit, 3),
                      t ? by(components(state, 1, 3), ROW_NEIGHBOUR) : sent),
                VIEWS(by(next, ROW_CENTRE)));
  return next;
}

static expr dot(formula *f, int slot, int first, int second) {
  expr sum = constant(f, 0);
  for (int k = 0; k < 3; k++) {
    expr left = load(f, slot, 2 * k + first);
    sum = mul_add(f, left, load(f, slot, 2 * k + second), sum);
  }
  return sum;
}

/* The last layer only updates q, so it has no b. */
static view update(graph *g, settings *s, int t, view state, bool is_last) {
  const int C = state.channels, n = is_last ? 2 : 3;
  view vw = reshaped(dense(g, LAYER("mix"), components(state, 1, 3), 2 * C), 6, C);
  formula *f = formula_new(g->arena);
  store(f, 0, 0, load(f, 0, 0));
  store(f, 0, 1, apply(f, TERM_SQRT, plus(f, real_setting(s, "epsilon", 1e-2, 1e-30, 10), dot(f, 1, 0, 0))));
  view hidden =
      affine(g, LAYER("update.0"), flattened(computed(g, f, VIEWS(components(state, 0, 1), vw), C)), C, SILU);
  view parts = reshaped(affine(g, LAYER("update.1"), hidden, n * C, IDENTITY), n, C);

  f = formula_new(g->arena);
  expr q = load(f, 0, 0), overlap = dot(f, 2, 0, 1);
  q = add(f, q, load(f, 1, 0));
  store(f, 0, 0, mul_add(f, load(f, 1, n - 1), overlap, q));
  for (int k = 0; k < 3 && !is_last; k++) {
    expr b = load(f, 1, 1), change = mul(f, b, load(f, 2, 2 * k + 1));
    store(f, 0, 1 + k, add(f, change, load(f, 0, 1 + k)));
  }
  return computed(g, f, VIEWS(components(state, 0, is_last ? 1 : 4), parts, vw), C);
}

static void build(graph *g, settings *s) {
  const int layers = int_setting(s, "layers", 3, 1, 16), channels = width_setting(s, "channels", 128);
  const knot_grid grid =
      grid_setting(g, s, (knot_grid){.intervals = intervals_setting(s)}, 3 * layers * channels);
  view state = graph_element_parameter(g, "embedding", 1, channels, 0, 1);
  for (int t = 0; t < layers; t++)
    state = update(g, s, t, pass_messages(g, s, &grid, t, state), t + 1 == layers);
  read_out(g, s, "readout",
           mlp(g, "readout", state, mlp_setting(s, "readout_hidden", WIDTHS(channels / 2), SILU, true)));
}

const model_definition painn = {
    .info = {.name = "painn", .has_local_heat_flux = true, .takes_neighbours = true},
    .build = build,
};
