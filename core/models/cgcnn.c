/* CGCNN (Xie and Grossman 2018), made a potential by a smooth cutoff and a read-out for each atom. Each
 * layer:
 *
 *   a, b = x_i · centre + x_j · neighbour + gaussians(r_ij) · edge + bias
 *   x_i += Σ_j sigmoid(a) × softplus(b) × cosine cutoff / neighbours
 *
 * x starts as an embedding, and E_i = scale × mlp(x_i) · readout. */
#include "models/model.h"

#include <math.h>

static void build(graph *g, settings *s) {
  const int layers = int_setting(s, "layers", 3, 1, 16), C = width_setting(s, "channels", 64);
  const knot_grid grid = grid_setting(g, s, (knot_grid){.intervals = intervals_setting(s)}, 2 * layers * C);
  view x = graph_tensor(g, ON_ATOMS, 1, C);
  add_into(g, graph_element_parameter(g, "embedding", 1, C, 0, 1), x);
  for (int t = 0; t < layers; t++) {
    const distances at = distances_new(g, &grid);
    view edge = affine(g, LAYER("edge"), gaussian_setting(g, s, at.r, 26, 0, g->cutoff, 1), 2 * C, IDENTITY);
    edge = on_edges(g, &at, reshaped(tabulated(g, &at, edge, false), 2, C));
    expr envelope = times(at.geometry, pow(neighbour_gain(s), 2),
                          cosine_envelope(at.geometry, times(at.geometry, 1 / g->cutoff, at.length)));
    view centre = by(reshaped(dense(g, LAYER("centre"), x, 2 * C), 2, C), ROW_CENTRE);
    view neighbour = by(reshaped(dense(g, LAYER("neighbour"), x, 2 * C), 2, C), ROW_NEIGHBOUR),
         next = graph_like(g, x, 1, C);
    add_into(g, x, next);

    formula *f = formula_new(g->arena);
    expr parts[2];
    for (int k = 0; k < 2; k++) {
      expr sum = radial_value(f, &at, edge, 0, k);
      sum = add(f, sum, load(f, 2, k));
      parts[k] = apply(f, k ? TERM_SOFTPLUS : TERM_SIGMOID, add(f, sum, load(f, 3, k)));
    }
    store(f, 0, 0, mul(f, mul(f, parts[0], parts[1]), load(f, 4, 0)));
    graph_formula(g, f, VIEWS(edge, at.weights, centre, neighbour, edge_scalars(g, &at, &envelope, 1)),
                  VIEWS(by(next, ROW_CENTRE)));
    x = next;
  }
  read_out(g, s, "readout",
           mlp(g, "readout", x, mlp_setting(s, "readout_hidden", WIDTHS(128), SOFTPLUS, true)));
}

const model_definition cgcnn = {
    .info = {.name = "cgcnn", .has_local_heat_flux = true, .takes_neighbours = true},
    .build = build,
};
