/* SchNet (Schütt et al. 2018), with ssp(x) = log(1 + exp x) - log 2. Each layer, for atom i:
 *
 *   W(r) = dense(ssp(dense(gaussians(r)))) × cosine cutoff
 *   x_i += dense(ssp(dense(Σ_j W(r_ij) × (x_j · in))))
 *
 * x starts as an embedding, and E_i = scale × mlp(x_i) · readout. */
#include "models/model.h"

static void build(graph *g, settings *s) {
  const int layers = int_setting(s, "layers", 6, 1, 16), channels = width_setting(s, "channels", 128),
            filters = width_setting(s, "filters", channels);
  const knot_grid grid = grid_setting(g, s, (knot_grid){.intervals = intervals_setting(s)}, layers * filters);
  view x = graph_element_parameter(g, "embedding", 1, channels, 0, 1);
  for (int t = 0; t < layers; t++) {
    const distances at = distances_new(g, &grid);
    view W = mlp(g, LAYER("filter"), gaussian_setting(g, s, at.r, 20, 0, g->cutoff, 0.5),
                 (mlp_shape){1, {filters}, SHIFTED_SOFTPLUS, true});
    W = affine(g, LAYER("filter.1"), W, filters, IDENTITY);
    W = on_edges(g, &at,
                 tabulated(g, &at, product(g, W, cosine_cutoff(g, at.r, 2 * neighbour_gain(s))), true));

    view sent =
             by(dense(g, LAYER("in"), by(x, ROW_SAME), filters), t ? ROW_NEIGHBOUR : ROW_NEIGHBOUR_ELEMENT),
         sum = graph_tensor(g, ON_ATOMS, 1, filters);
    formula *f = formula_new(g->arena);
    expr weight = radial_value(f, &at, W, 0, 0);
    store(f, 0, 0, mul(f, weight, load(f, 2, 0)));
    graph_formula(g, f, VIEWS(W, at.weights, sent), VIEWS(by(sum, ROW_CENTRE)));

    view next = graph_tensor(g, ON_ATOMS, 1, channels);
    add_with_bias(g, LAYER("out.1.bias"), x, next);
    dense_into(g, LAYER("out.1"), affine(g, LAYER("out.0"), sum, channels, SHIFTED_SOFTPLUS), next, 1);
    x = next;
  }
  read_out(g, s, "readout",
           mlp(g, "readout", x, mlp_setting(s, "readout_hidden", WIDTHS(channels / 2), SILU, true)));
}

const model_definition schnet = {
    .info = {.name = "schnet", .has_local_heat_flux = true, .takes_neighbours = true},
    .build = build,
};
