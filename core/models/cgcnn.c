/* CGCNN (Xie and Grossman 2018), made a potential by a smooth cutoff and a read-out for each atom. Each
 * layer:
 *
 *   a, b = x_i · centre + x_j · neighbour + gaussians(r_ij) · edge + bias
 *   x_i += Σ_j sigmoid(a) × softplus(b) × cosine cutoff / neighbours
 *
 * x starts as an embedding, and E_i = scale × mlp(x_i) · readout. */
#include "models/model.h"

#include <math.h>

enum { PART_A, PART_B, N_PARTS };

/* The inputs of the formula on edges. */
enum { EDGE_TERM, SPLINE, CENTRE_TERM, NEIGHBOUR_TERM, ENVELOPE };

/* a or b */
static expr sum_of_terms(formula *f, const distances *at, view edge, int part) {
  expr sum = radial_value(f, at, edge, EDGE_TERM, part);
  sum = add(f, sum, load(f, CENTRE_TERM, part));
  return add(f, sum, load(f, NEIGHBOUR_TERM, part));
}

static view next_layer(graph *g, settings *s, const knot_grid *grid, int t, view x) {
  const int channels = x.channels;
  const distances at = distances_new(g, grid);
  const view basis =
      gaussian_setting(g, s, at.r, (gaussian_basis){.count = 26, .last = g->cutoff, .sharpness = 1});
  view edge = affine(g, LAYER("edge"), basis, N_PARTS * channels, IDENTITY);
  edge = on_edges(g, &at, reshaped(tabulated(g, &at, edge, ENDS_ANYWHERE), N_PARTS, channels));
  expr envelope = cosine_envelope(at.geometry, times(at.geometry, 1 / g->cutoff, at.length));
  envelope = times(at.geometry, pow(neighbour_gain(s), 2), envelope);
  const view centre = reshaped(dense(g, LAYER("centre"), x, N_PARTS * channels), N_PARTS, channels);
  const view neighbour = reshaped(dense(g, LAYER("neighbour"), x, N_PARTS * channels), N_PARTS, channels);
  const view next = graph_like(g, x, 1, channels);
  add_into(g, x, next);

  formula *f = formula_new(g->arena);
  const expr gate = apply(f, TERM_SIGMOID, sum_of_terms(f, &at, edge, PART_A));
  const expr message = apply(f, TERM_SOFTPLUS, sum_of_terms(f, &at, edge, PART_B));
  const expr weight = load(f, ENVELOPE, 0);
  store(f, 0, 0, mul(f, mul(f, gate, message), weight));
  const views in = VIEWS(edge, at.weights, by(centre, ROW_CENTRE), by(neighbour, ROW_NEIGHBOUR),
                         edge_scalars(g, &at, &envelope, 1));
  graph_formula(g, f, in, VIEWS(by(next, ROW_CENTRE)));
  return next;
}

static void build(graph *g, settings *s) {
  const int layers = int_setting(s, "layers", 3, 1, 16);
  const int channels = width_setting(s, "channels", 64);
  const knot_grid grid =
      grid_setting(g, s, (knot_grid){.intervals = intervals_setting(s)}, N_PARTS * layers * channels);
  view x = graph_tensor(g, ON_ATOMS, 1, channels);
  add_into(g, graph_element_parameter(g, "embedding", 1, channels, 0, 1), x);
  for (int t = 0; t < layers; t++)
    x = next_layer(g, s, &grid, t, x);
  const mlp_shape shape = mlp_setting(s, "readout_hidden", WIDTHS(128), SOFTPLUS, WITH_BIAS);
  read_out(g, s, "readout", mlp(g, "readout", x, shape));
}

const model_definition cgcnn = {
    .info = {.name = "cgcnn", .has_local_heat_flux = true, .takes_neighbours = true},
    .build = build,
};
