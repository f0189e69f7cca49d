/* Allegro (Musaelian et al. 2023), as of its version 0.7. All features are on edges. From a two-body network
 * of the distance and both elements come the scalars x_0, the tensors V = w Y(r̂) and the weights e. Each
 * layer:
 *
 *   V_ij     = Σ_path product[path] × (V_ij ⊗ Σ_k e_ik Y(r̂_ik)) / √neighbours[Z_i]
 *   h        = mlp(x_0, …, x_t, the scalars of V_ij)
 *   x_t+1, e = linear(h)
 *
 * E_i = scale[Z_i] × Σ_j mlp(x_0, …) · readout / √neighbours[Z_i]. The x are only ever mapped linearly, so
 * they are skipped, and those maps start from h, unless x is the narrower. */
#include "models/model.h"

#include <math.h>

enum { MAX_LAYERS = 8 };
#define LATENT_GAIN 1.5

typedef enum { BOTH, NATURAL } parities;
static const char *const parity_words[] = {[BOTH] = "both", [NATURAL] = "natural"};

typedef struct {
  int layers, channels, scalars;
  filter harmonics;
  mlp_shape latent;
  irreps kinds[MAX_LAYERS + 1]; /* of V, before each layer and after the last */
  number_table gains;           /* 1 / √neighbours, by element */
  knot_grid grid;
} config;

static number_table gains_setting(graph *g, settings *s) {
  const double *neighbours = element_setting(s, "neighbours", USUAL_NEIGHBOURS, 1e-3, 1e5);
  double *gains = NEW(g->arena, double, g->n_elements);
  for (int k = 0; k < g->n_elements; k++)
    gains[k] = 1 / sqrt(neighbours[k]);
  return number_table_new(g, g->n_elements, 1, gains, ROW_ELEMENT);
}

static config read_config(graph *g, settings *s) {
  config c = {0};
  c.layers = int_setting(s, "layers", 2, 1, MAX_LAYERS);
  c.channels = width_setting(s, "channels", 32);
  c.scalars = width_setting(s, "scalars", 64);
  const int l_max = int_setting(s, "l_max", 2, 0, L_LIMIT);
  c.harmonics = (filter){.l_max = l_max, .has_parity = true};
  const parities parity = choice_setting(s, "parity", parity_words, COUNT(parity_words), BOTH);
  c.latent = mlp_setting(s, "hidden", WIDTHS(64), SILU, NO_BIAS);
  c.kinds[0] = natural_irreps(c.channels, l_max);
  for (int t = 1; t < c.layers; t++)
    c.kinds[t] =
        parity == BOTH ? irreps_of_both_parities(c.channels, l_max) : natural_irreps(c.channels, l_max);
  c.kinds[c.layers] = natural_irreps(c.channels, 0);
  drop_idle_irreps(c.kinds, c.layers, c.harmonics);
  c.gains = gains_setting(g, s);
  const knot_grid grid = {.intervals = intervals_setting(s), .depends = ORDERED_PAIR};
  c.grid = grid_setting(g, s, grid, 16 * c.layers * c.channels);
  return c;
}

/* ---- The scalars ---- */

/* out = waves × embedding[Z], for the centre's element or the neighbour's. */
static void embed_element(graph *g, const distances *at, const char *name, edge_end end, view waves,
                          view out) {
  enum { WAVES, EMBEDDING };
  const view embedding = element_row(g, at, graph_element_parameter(g, name, 1, waves.channels, 0, 2), end);
  formula *f = formula_new(g->arena);
  const expr wave = load(f, WAVES, 0);
  store(f, 0, 0, mul(f, wave, load(f, EMBEDDING, 0)));
  graph_formula(g, f, VIEWS(waves, embedding), VIEWS(out));
}

/* The two-body network's last hidden layer, tabulated. Half of its inputs see the element of each end. */
static view two_body(graph *g, settings *s, const distances *at) {
  const bessel_basis basis = bessel_setting(s, (bessel_basis){.count = 8, .power = 6});
  const int half = width_setting(s, "embedding", 64) / 2;
  const view waves = reshaped(dense(g, "two_body.basis", bessel(g, at, &basis), 2 * half), 2, half);
  const view x = graph_like(g, waves, 2, half);
  embed_element(g, at, "two_body.centre", OF_CENTRE, components(waves, 0, 1), components(x, 0, 1));
  embed_element(g, at, "two_body.neighbour", OF_NEIGHBOUR, components(waves, 1, 1), components(x, 1, 1));
  const mlp_shape shape = mlp_setting(s, "radial_hidden", WIDTHS(64), SILU, NO_BIAS);
  return tabulated(g, at, mlp(g, "two_body", flattened(x), shape), VANISHES);
}

/* An MLP of x[0], which is tabulated, and of the other x, which are on edges. Its first layer has a matrix
 * for each of them, NAME.from0 and so on. */
static view mlp_of_all(graph *g, const char *name, const distances *at, const view *x, int count,
                       mlp_shape shape) {
  if (!shape.depth)
    fail(g->arena, MLIP_BAD_ARGUMENT, "allegro's MLPs need a hidden layer");
  const view z = graph_tensor(g, ON_EDGES, 1, shape.widths[0]);
  add_radial_into(g, at, on_edges(g, at, dense(g, NAMED(g, "%s.from0", name), x[0], z.channels)), z);
  for (int k = 1; k < count; k++)
    dense_into(g, NAMED(g, "%s.from%d", name, k), x[k], z, LATENT_GAIN / sqrt(count));
  return mlp(g, name, activated(g, z, SILU), without_first(shape));
}

/* ---- The tensors ---- */

/* The last hidden layer so far. */
typedef struct {
  view h;
  bool is_tabulated; /* that of the two-body network is; the later ones are on edges */
} latent;

/* out[l, m] += w[l] Y[l, m], with w = from · NAME. */
static void weight_harmonics(graph *g, const char *name, const distances *at, latent from, view Y, int l_max,
                             view out) {
  view w = reshaped(dense(g, name, from.h, (l_max + 1) * out.channels), l_max + 1, out.channels);
  if (from.is_tabulated)
    w = on_edges(g, at, w);
  enum { WEIGHTS, SPLINE, HARMONICS };
  formula *f = formula_new(g->arena);
  for (int l = 0; l <= l_max; l++) {
    const expr weight = from.is_tabulated ? radial_value(f, at, w, WEIGHTS, l) : load(f, WEIGHTS, l);
    for (int m = l * l; m < count_harmonics(l); m++)
      store(f, 0, m, l == 0 ? weight : mul(f, weight, load(f, HARMONICS, m))); /* Y[0] is 1 */
  }
  graph_formula(g, f, VIEWS(w, at->weights, Y), VIEWS(out));
}

/* The tensor product is two formulas. One, on atoms, sums the paths and the environment Σ_k e_ik Y(r̂_ik) into
 * the entries of a sparse matrix M. The other, on each atom's edges, computes M V. These are their inputs. */
enum { ENVIRONMENT, PATH_WEIGHTS, GAIN };
enum { TENSORS, MATRIX };

/* One component of an irrep. */
typedef struct {
  irrep kind;
  int m;
} component;

/* M[out][in] = Σ_l product[path] × gain × Σ_m coupling[in][m][out] environment[l, m]. Each l that couples the
 * two irreps is a path, and they are numbered from `first_path` on. */
static expr matrix_entry(formula *f, const config *c, component in, component out, int first_path) {
  expr entry = constant(f, 0);
  int path = first_path;
  for (int l = 0; l <= c->harmonics.l_max; l++) {
    if (!couples(c->harmonics, in.kind, l, out.kind))
      continue;
    const expr gain = table_entry(f, &c->gains, GAIN, 0);
    const expr weight = mul(f, load(f, PATH_WEIGHTS, path), gain);
    expr coupled = constant(f, 0);
    for (int m = 0; m <= 2 * l; m++) {
      const double coefficient = mlip_coupling(in.kind.l, l, out.kind.l, in.m, m, out.m);
      coupled = add(f, coupled, times(f, coefficient, load(f, ENVIRONMENT, l * l + m)));
    }
    entry = mul_add(f, weight, coupled, entry);
    path++;
  }
  return entry;
}

/* Adds one row of M to `matrix`, but for its zeros, and that row times V to `applied`. */
static void add_row(formula *matrix, formula *applied, const config *c, const irreps *from, component out,
                    int first_path) {
  expr sum = constant(applied, 0);
  int path = first_path;
  int first_component = 0;
  for (const irrep *kind = from->at; kind < from->at + from->n; kind++) {
    for (int m = 0; m <= 2 * kind->l; m++) {
      const expr entry = matrix_entry(matrix, c, (component){.kind = *kind, .m = m}, out, path);
      if (entry == constant(matrix, 0))
        continue;
      const expr value = load(applied, TENSORS, first_component + m);
      sum = mul_add(applied, load(applied, MATRIX, matrix->n_results), value, sum);
      store(matrix, 0, matrix->n_results, entry);
    }
    path += count_paths(c->harmonics, *kind, out.kind);
    first_component += 2 * kind->l + 1;
  }
  store(applied, 0, applied->n_results, sum);
}

static features tensor_product(graph *g, const config *c, int t, features V, view environment) {
  const int channels = c->channels;
  const irreps *to = &c->kinds[t + 1];
  const features next = features_new(g, ON_EDGES, *to);
  formula *matrix = formula_new(g->arena);
  formula *applied = formula_new(g->arena);
  int n_paths = 0;
  for (const irrep *kind = to->at; kind < to->at + to->n; kind++) {
    for (int m = 0; m <= 2 * kind->l; m++)
      add_row(matrix, applied, c, &V.kinds, (component){.kind = *kind, .m = m}, n_paths);
    for (int i = 0; i < V.kinds.n; i++)
      n_paths += count_paths(c->harmonics, V.kinds.at[i], *kind);
  }
  view weights = graph_parameter(g, LAYER("product"), 1, n_paths * channels, 0, 1 / sqrt(V.kinds.n));
  weights = by(reshaped(weights, n_paths, channels), ROW_FIRST);
  const view M = computed(g, matrix, VIEWS(environment, weights, c->gains.view), channels);
  const view tensors = reshaped(V.all, V.all.dim * V.all.channels / channels, channels);
  graph_formula(g, applied, VIEWS(tensors, by(M, ROW_CENTRE)),
                VIEWS(reshaped(next.all, applied->n_results, channels)));
  return next;
}

static void build(graph *g, settings *s) {
  const config c = read_config(g, s);
  const int l_max = c.harmonics.l_max;
  const distances at = distances_new(g, &c.grid);
  expr harmonics[MAX_HARMONICS];
  spherical_harmonics(at.geometry, at.unit, l_max, harmonics);
  const view Y = edge_scalars(g, &at, harmonics, count_harmonics(l_max));

  view x[MAX_LAYERS + 1] = {two_body(g, s, &at)};
  latent last = {.h = x[0], .is_tabulated = true};
  features V = {.kinds = c.kinds[0], .all = graph_tensor(g, ON_EDGES, Y.dim, c.channels)};
  weight_harmonics(g, "two_body.tensor", &at, last, Y, l_max, V.all);

  for (int t = 0; t < c.layers; t++) {
    const view environment = graph_tensor(g, ON_ATOMS, Y.dim, c.channels);
    weight_harmonics(g, LAYER("environment"), &at, last, Y, l_max, by(environment, ROW_CENTRE));
    V = tensor_product(g, &c, t, V, environment);
    x[t + 1] = block_of(V, 0); /* for this MLP only, the scalars of V follow x_t */
    last = (latent){.h = mlp_of_all(g, LAYER("latent"), &at, x, t + 2, c.latent)};
    x[t + 1] = c.scalars < last.h.channels ? dense(g, LAYER("scalars"), last.h, c.scalars) : last.h;
  }

  const mlp_shape shape = mlp_setting(s, "readout_hidden", WIDTHS(32), SILU, NO_BIAS);
  const view on_pairs = mlp_of_all(g, "readout", &at, x, c.layers + 1, shape);
  const view on_atoms = graph_tensor(g, ON_ATOMS, 1, on_pairs.channels);
  add_into(g, on_pairs, by(on_atoms, ROW_CENTRE));
  read_out(g, s, "readout", product(g, on_atoms, c.gains.view));
}

const model_definition allegro = {
    .info = {.name = "allegro", .has_local_heat_flux = true, .takes_neighbours = true},
    .build = build,
};
