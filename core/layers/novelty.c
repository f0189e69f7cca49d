/* With x the features that read-out t sees of atom i, and w_ij = (1 - r_ij / cutoff)³:
 *
 *   z_t = (x - mean_t[Z_i]) · whitening_t[Z_i]
 *   d_i = Σ_t |z_t|², which is the square of Mahalanobis's distance from the training data
 *
 * A force depends on the neighbours' energies too, so their d is summed as well. */
#include "layers/novelty.h"

enum { WIDEST = 256 }; /* of a read-out's features that are used, since the matrices grow as the square */

void note_features(graph *g, view x) {
  if (g->tensors[x.tensor].on == ON_ATOMS && g->read_out.n < MAX_OPERANDS)
    g->read_out.at[g->read_out.n++] = reshaped(x, 1, MIN(x.channels, WIDEST));
}

static view whitened(graph *g, int t, view x) {
  const view mean = graph_element_parameter(g, NAMED(g, SPREAD_PREFIX "%d.mean", t), 1, x.channels, 0, 0);
  formula *f = formula_new(g->arena);
  const expr value = load(f, 0, 0);
  store(f, 0, 0, sub(f, value, load(f, 1, 0)));
  const view centred = computed(g, f, VIEWS(x, mean), x.channels);
  const view z = graph_like(g, x, 1, x.channels);
  dense_by_element(g, NAMED(g, SPREAD_PREFIX "%d.whitening", t), centred, z, 0);
  return z;
}

/* sum += |z|² */
static void add_square(graph *g, view z, view sum) {
  formula *f = formula_new(g->arena);
  store(f, 0, 0, sum_of_squares(f, 0, 0, 1));
  graph_formula(g, f, VIEWS(z), VIEWS(sum));
}

static void add_neighbours(graph *g, view d, view distances) {
  enum { VECTOR, NEIGHBOUR };
  formula *f = formula_new(g->arena);
  const expr left = apply(f, TERM_RAMP, one_minus(f, times(f, 1 / g->cutoff, length_of(f, VECTOR))));
  const expr weight = mul(f, left, mul(f, left, left));
  store(f, 0, 0, mul(f, weight, load(f, NEIGHBOUR, 0)));
  store(f, 0, 1, weight);
  const view sums = by(components(distances, DISTANCE_AROUND, 2), ROW_CENTRE);
  graph_formula(g, f, VIEWS(g->vector, of_neighbour(g, d)), VIEWS(sums));
}

void measure_novelty(graph *g) {
  int n_features = 0;
  for (int t = 0; t < g->read_out.n; t++)
    n_features += g->read_out.at[t].channels;
  if (!n_features)
    fail(g->arena, MLIP_BAD_ARGUMENT, "this model has no features, and so no spread");
  const view features = graph_tensor(g, ON_ATOMS, 1, n_features);
  const view d = graph_tensor(g, ON_ATOMS, 1, 1);
  int column = 0;
  for (int t = 0; t < g->read_out.n; t++) {
    const view z = whitened(g, t, g->read_out.at[t]);
    add_square(g, z, d);
    add_into(g, z, part_of(features, column, 1, z.channels));
    column += z.channels;
  }
  const view distances = graph_tensor(g, ON_ATOMS, DISTANCE_WIDTH, 1);
  add_into(g, d, components(distances, DISTANCE_OWN, 1));
  add_neighbours(g, d, distances);

  novelty_tensors *made = NEW(g->arena, novelty_tensors, 1);
  made->distances = distances.tensor;
  made->features = features.tensor;
  made->laws = graph_parameter(g, SPREAD_PREFIX "laws", N_LAWS, LAW_WIDTH, 0, 0).tensor;
  made->limit = graph_parameter(g, SPREAD_PREFIX "limit", 1, 1, 0, 0).tensor;
  made->gains = graph_element_parameter(g, SPREAD_PREFIX "gains", 1, 1, 0, 0).tensor;
  made->least = graph_element_parameter(g, SPREAD_PREFIX "least", 1, 1, 0, 0).tensor;
  g->novelty = made;
}

graph *graph_with_novelty(arena *a, const graph *model, bool with_features) {
  graph *g = graph_copy(a, model);
  g->tensors[g->novelty->distances].role = ROLE_DISTANCES;
  if (with_features)
    g->tensors[g->novelty->features].role = ROLE_FEATURES;
  return g;
}
