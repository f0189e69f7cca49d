/* PaiNN (Schütt et al. 2021), with scalars q and vectors μ. Each layer, for atom i:
 *
 *   a, b, c = dense(gaussians(r_ij)) × cosine cutoff × mlp(q_j)
 *   q_i += Σ_j a                    μ_i += Σ_j b r̂_ij + c μ_j
 *   v, w = μ_i · mix                a, b, c = mlp(q_i, |v|)
 *   q_i += a + c v·w                μ_i += b w
 *
 * q starts as an embedding and μ at zero, and E_i = scale × mlp(q_i) · readout. The cutoff also has the
 * constant factor 2 / √neighbours, which keeps the sums near 1 when training starts. */
#include "models/model.h"

/* The components of an atom's state: q, then the three of μ. The first and the last state have only q. */
enum { Q, MU, STATE_DIM = MU + 3 };
/* The components of a, b, c. */
enum { PART_A, PART_B, PART_C, N_PARTS };

/* dense(gaussians(r)) × cosine cutoff, on edges. */
static view radial_filter(graph *g, settings *s, const distances *at, int t, int n_parts, int channels) {
  const gaussian_basis basis = {.count = 20, .last = g->cutoff, .sharpness = 0.5};
  view W = affine(g, LAYER("filter"), gaussian_setting(g, s, at->r, basis), n_parts * channels, IDENTITY);
  W = product(g, W, cosine_cutoff(g, at->r, 2 * neighbour_gain(s)));
  return on_edges(g, at, reshaped(tabulated(g, at, W, VANISHES), n_parts, channels));
}

static view pass_messages(graph *g, settings *s, const knot_grid *grid, int t, view state) {
  const int channels = state.channels;
  const bool has_vectors = t > 0;
  const int n_parts = has_vectors ? N_PARTS : N_PARTS - 1; /* c is of no use while μ is zero */
  const distances at = distances_new(g, grid);
  const view W = radial_filter(g, s, &at, t, n_parts, channels);
  const view hidden = affine(g, LAYER("message.0"), own_rows(components(state, Q, 1)), channels, SILU);
  view sent = affine(g, LAYER("message.1"), hidden, n_parts * channels, IDENTITY);
  sent = of_neighbour(g, reshaped(sent, n_parts, channels));
  const view next = graph_tensor(g, ON_ATOMS, STATE_DIM, channels);
  add_into(g, state, components(next, 0, state.dim));

  enum { FILTER, SPLINE, SENT, DIRECTION, VECTORS };
  formula *f = formula_new(g->arena);
  expr parts[N_PARTS];
  for (int k = 0; k < n_parts; k++) {
    const expr weight = radial_value(f, &at, W, FILTER, k);
    parts[k] = mul(f, weight, load(f, SENT, k));
  }
  store(f, 0, Q, parts[PART_A]);
  for (int axis = 0; axis < 3; axis++) {
    expr change = mul(f, parts[PART_B], load(f, DIRECTION, axis));
    if (has_vectors)
      change = mul_add(f, parts[PART_C], load(f, VECTORS, axis), change);
    store(f, 0, MU + axis, change);
  }
  const view direction = edge_scalars(g, &at, at.unit, 3);
  const view vectors =
      has_vectors ? of_neighbour(g, components(state, MU, 3)) : sent; /* else it is not read */
  graph_formula(g, f, VIEWS(W, at.weights, sent, direction, vectors), VIEWS(by(next, ROW_CENTRE)));
  return next;
}

/* v and w lie in one tensor, as [axis][v or w]. */
enum { VECTOR_V, VECTOR_W };
static expr load_vector(formula *f, int slot, int which, int axis) {
  return load(f, slot, 2 * axis + which);
}

static expr dot(formula *f, int slot, int first, int second) {
  expr sum = constant(f, 0);
  for (int axis = 0; axis < 3; axis++) {
    const expr left = load_vector(f, slot, first, axis);
    sum = mul_add(f, left, load_vector(f, slot, second, axis), sum);
  }
  return sum;
}

/* q, then |v|. The epsilon keeps the norm smooth where v is zero. */
static view scalars_and_norms(graph *g, settings *s, view state, view vw) {
  enum { SCALARS, VECTORS };
  const double epsilon = real_setting(s, "epsilon", 1e-2, 1e-30, 10);
  formula *f = formula_new(g->arena);
  store(f, 0, 0, load(f, SCALARS, 0));
  store(f, 0, 1, apply(f, TERM_SQRT, plus(f, epsilon, dot(f, VECTORS, VECTOR_V, VECTOR_V))));
  return flattened(computed(g, f, VIEWS(components(state, Q, 1), vw), state.channels));
}

/* The last layer only updates q, so it has no b. */
static view update(graph *g, settings *s, int t, view state, bool is_last) {
  const int channels = state.channels;
  const int n_parts = is_last ? N_PARTS - 1 : N_PARTS;
  const int part_c = n_parts - 1;
  const view vw = reshaped(dense(g, LAYER("mix"), components(state, MU, 3), 2 * channels), 3 * 2, channels);
  const view hidden = affine(g, LAYER("update.0"), scalars_and_norms(g, s, state, vw), channels, SILU);
  const view parts =
      reshaped(affine(g, LAYER("update.1"), hidden, n_parts * channels, IDENTITY), n_parts, channels);

  enum { STATE, PARTS, VECTORS };
  formula *f = formula_new(g->arena);
  expr q = load(f, STATE, Q);
  const expr v_dot_w = dot(f, VECTORS, VECTOR_V, VECTOR_W);
  q = add(f, q, load(f, PARTS, PART_A));
  store(f, 0, Q, mul_add(f, load(f, PARTS, part_c), v_dot_w, q));
  if (is_last)
    return computed(g, f, VIEWS(components(state, Q, 1), parts, vw), channels);
  const expr b = load(f, PARTS, PART_B);
  for (int axis = 0; axis < 3; axis++) {
    const expr change = mul(f, b, load_vector(f, VECTORS, VECTOR_W, axis));
    store(f, 0, MU + axis, add(f, change, load(f, STATE, MU + axis)));
  }
  return computed(g, f, VIEWS(state, parts, vw), channels);
}

static void build(graph *g, settings *s) {
  const int layers = int_setting(s, "layers", 3, 1, 16);
  const int channels = width_setting(s, "channels", 128);
  const knot_grid grid =
      grid_setting(g, s, (knot_grid){.intervals = intervals_setting(s)}, N_PARTS * layers * channels);
  view state = graph_element_parameter(g, "embedding", 1, channels, 0, 1);
  for (int t = 0; t < layers; t++) {
    state = pass_messages(g, s, &grid, t, state);
    state = update(g, s, t, state, t + 1 == layers);
  }
  const mlp_shape shape = mlp_setting(s, "readout_hidden", WIDTHS(channels / 2), SILU, WITH_BIAS);
  read_out(g, s, "readout", mlp(g, "readout", state, shape));
}

const model_definition painn = {
    .info = {.name = "painn", .has_local_heat_flux = true, .takes_neighbours = true},
    .build = build,
};
