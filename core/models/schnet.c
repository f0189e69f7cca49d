/* SchNet (Schütt et al. 2018), with ssp(x) = log(1 + exp x) - log 2. Each layer, for atom i:
 *
 *   W(r) = dense(ssp(dense(gaussians(r)))) × cosine cutoff
 *   x_i += dense(ssp(dense(Σ_j W(r_ij) × (x_j · in))))
 *
 * x starts as an embedding, and E_i = scale × mlp(x_i) · readout. W also has the constant factor
 * 2 / √neighbours, which keeps the sum near 1 when training starts. */
#include "models/model.h"

/* W, on edges. */
static view radial_filter(graph *g, settings *s, const distances *at, int t, int filters) {
  const gaussian_basis basis = {.count = 20, .last = g->cutoff, .sharpness = 0.5};
  const mlp_shape shape = {
      .depth = 1, .widths = {filters}, .activation = SHIFTED_SOFTPLUS, .bias = WITH_BIAS};
  view W = mlp(g, LAYER("filter"), gaussian_setting(g, s, at->r, basis), shape);
  W = affine(g, LAYER("filter.1"), W, filters, IDENTITY);
  W = product(g, W, cosine_cutoff(g, at->r, 2 * neighbour_gain(s)));
  return on_edges(g, at, tabulated(g, at, W, VANISHES));
}

/* Σ_j W(r_ij) × sent_j */
static view filtered_sum(graph *g, const distances *at, view W, view sent) {
  enum { FILTER, SPLINE, SENT };
  const view sum = graph_tensor(g, ON_ATOMS, 1, sent.channels);
  formula *f = formula_new(g->arena);
  const expr weight = radial_value(f, at, W, FILTER, 0);
  store(f, 0, 0, mul(f, weight, load(f, SENT, 0)));
  graph_formula(g, f, VIEWS(W, at->weights, of_neighbour(g, sent)), VIEWS(by(sum, ROW_CENTRE)));
  return sum;
}

static void build(graph *g, settings *s) {
  const int layers = int_setting(s, "layers", 6, 1, 16);
  const int channels = width_setting(s, "channels", 128);
  const int filters = width_setting(s, "filters", channels);
  const knot_grid grid = grid_setting(g, s, (knot_grid){.intervals = intervals_setting(s)}, layers * filters);
  view x = graph_element_parameter(g, "embedding", 1, channels, 0, 1);
  for (int t = 0; t < layers; t++) {
    const distances at = distances_new(g, &grid);
    const view W = radial_filter(g, s, &at, t, filters);
    const view sum = filtered_sum(g, &at, W, dense(g, LAYER("in"), own_rows(x), filters));
    const view next = graph_tensor(g, ON_ATOMS, 1, channels);
    add_with_bias(g, LAYER("out.1.bias"), x, next);
    dense_into(g, LAYER("out.1"), affine(g, LAYER("out.0"), sum, channels, SHIFTED_SOFTPLUS), next, 1);
    x = next;
  }
  const mlp_shape shape = mlp_setting(s, "readout_hidden", WIDTHS(channels / 2), SILU, WITH_BIAS);
  read_out(g, s, "readout", mlp(g, "readout", x, shape));
}

const model_definition schnet = {
    .info = {.name = "schnet", .has_local_heat_flux = true, .takes_neighbours = true},
    .build = build,
};
