/* Allegro (Musaelian et al. 2023), as of its version 0.7. All features are on edges. From a two-body network
 * of the distance and both elements come the scalars x_0, the tensors V = w Y(r̂) and the weights e. Each
 * layer:
 *
 *   V_ij    = Σ_path product[path] × (V_ij ⊗ Σ_k e_ik Y(r̂_ik)) / √neighbours[Z_i]
 *   h       = mlp(x_0, …, x_t, the scalars of V_ij)
 *   x_t+1, e = linear(h)
 *
 * E_i = scale[Z_i] × Σ_j mlp(x_0, …) · readout. The x are only ever mapped linearly, so they are skipped, and
 * those maps start from h, unless x is the narrower. */
#include "models/model.h"

#include <math.h>

enum { MAX_LAYERS = 8 };

/* Something on edges that later layers map: a tabulated function, or a tensor. */
typedef struct {
  view x;
  bool is_radial;
} source;

/* out[l, m] += w[l] Y[l, m], with w = from · NAME. */
static void weight_harmonics(graph *g, const char *name, const distances *at, source from, view Y, int l_max,
                             view out) {
  view w = reshaped(dense(g, name, from.x, (l_max + 1) * out.channels), l_max + 1, out.channels);
  if (from.is_radial)
    w = on_edges(g, at, w);
  formula *f = formula_new(g->arena);
  for (int l = 0; l <= l_max; l++) {
    expr weight = from.is_radial ? radial_value(f, at, w, 0, l) : load(f, 0, l);
    for (int m = l * l; m < (l + 1) * (l + 1); m++)
      store(f, 0, m, l ? mul(f, weight, load(f, 2, m)) : weight);
  }
  graph_formula(g, f, VIEWS(w, at->weights, Y), VIEWS(out));
}

/* An MLP of all sources, whose first layer is NAME.from0 and so on. */
static view mlp_of_all(graph *g, const char *name, const distances *at, const source *sources, int count,
                       mlp_shape shape) {
  if (!shape.depth)
    fail(g->arena, MLIP_BAD_ARGUMENT, "allegro's MLPs need a hidden layer");
  view z = graph_tensor(g, ON_EDGES, 1, shape.widths[0]),
       table = on_edges(g, at, dense(g, NAMED(g, "%s.from0", name), sources[0].x, z.channels));
  formula *f = formula_new(g->arena);
  store(f, 0, 0, radial_value(f, at, table, 0, 0));
  graph_formula(g, f, VIEWS(table, at->weights), VIEWS(z));
  for (int k = 1; k < count; k++)
    dense_into(g, NAMED(g, "%s.from%d", name, k), sources[k].x, z, 1.5 / sqrt(count));
  return mlp(g, name, activated(g, z, SILU), without_first(shape));
}

/* The paths and the environment are first summed into a matrix M for each centre, so that V ← M V on its
 * edges. */
static features tensor_product(graph *g, const char *name, features V, view environment,
                               const number_table *gains, filter harmonics, irreps to) {
  const int channels = environment.channels;
  features out = features_new(g, ON_EDGES, to);
  formula *matrix = formula_new(g->arena), *f = formula_new(g->arena);
  int path = 0;
  for (int k = 0; k < to.n; k++) {
    for (int m_out = 0, first_path = path; m_out <= 2 * to.at[k].l; m_out++) {
      expr sum = constant(f, 0);
      path = first_path;
      for (int i = 0; i < V.kinds.n; i++) {
        const irrep from = V.kinds.at[i];
        for (int m_in = 0, own_path = path; m_in <= 2 * from.l; m_in++) {
          expr entry = constant(matrix, 0), zero = entry;
          path = own_path;
          for (int l = 0; l <= harmonics.l_max; l++) {
            if (!couples(harmonics, from, l, to.at[k]))
              continue;
            expr weight = mul(matrix, load(matrix, 1, path++), table_entry(matrix, gains, 2, 0)),
                 coupled = zero;
            for (int m = 0; m <= 2 * l; m++)
              coupled = add(matrix, coupled,
                            times(matrix, mlip_coupling(from.l, l, to.at[k].l, m_in, m, m_out),
                                  load(matrix, 0, l * l + m)));
            entry = mul_add(matrix, weight, coupled, entry);
          }
          if (entry == zero)
            continue;
          sum = mul_add(f, load(f, 1, matrix->n_results), load(f, 0, block_of(V, i).column / channels + m_in),
                        sum);
          store(matrix, 0, matrix->n_results, entry);
        }
      }
      store(f, 0, f->n_results, sum);
    }
  }
  view weights =
      by(reshaped(graph_parameter(g, name, 1, path * channels, 0, 1 / sqrt(V.kinds.n)), path, channels),
         ROW_FIRST);
  view M = computed(g, matrix, VIEWS(environment, weights, gains->view), channels);
  graph_formula(g, f,
                VIEWS(reshaped(V.all, V.all.dim * V.all.channels / channels, channels), by(M, ROW_CENTRE)),
                VIEWS(reshaped(out.all, f->n_results, channels)));
  return out;
}

static view two_body(graph *g, settings *s, const distances *at) {
  const bessel_basis basis = bessel_setting(s, 8, 6, 0);
  const int half = width_setting(s, "embedding", 64) / 2;
  view waves = dense(g, "two_body.basis", bessel(g, at, &basis), 2 * half), x = graph_like(g, waves, 2, half);
  for (int side = 0; side < 2; side++) {
    view types = element_row(
        g, at, graph_element_parameter(g, side ? "two_body.neighbour" : "two_body.centre", 1, half, 0, 2),
        side);
    formula *f = formula_new(g->arena);
    expr wave = load(f, 0, 0);
    store(f, 0, 0, mul(f, wave, load(f, 1, 0)));
    graph_formula(g, f, VIEWS(part_of(waves, side * half, 1, half), types), VIEWS(components(x, side, 1)));
  }
  return tabulated(g, at,
                   mlp(g, "two_body", flattened(x), mlp_setting(s, "radial_hidden", WIDTHS(64), SILU, false)),
                   true);
}

static void build(graph *g, settings *s) {
  const int layers = int_setting(s, "layers", 2, 1, MAX_LAYERS), channels = width_setting(s, "channels", 32),
            scalars = width_setting(s, "scalars", 64);
  const filter harmonics = {int_setting(s, "l_max", 2, 0, L_LIMIT), true};
  const bool both_parities = choice_setting(s, "parity", "both natural") == 0;
  const mlp_shape latent = mlp_setting(s, "hidden", WIDTHS(64), SILU, false);
  irreps kinds[MAX_LAYERS + 1] = {natural_irreps(channels, harmonics.l_max)};
  kinds[layers] = natural_irreps(channels, 0);
  for (int t = 1; t < layers; t++) {
    for (int k = 0; k < 2 * (harmonics.l_max + 1); k++)
      if (both_parities || k % 2 == k / 2 % 2)
        kinds[t].at[kinds[t].n++] = (irrep){channels, k / 2, k % 2 ? -1 : 1};
    keep_coupled(&kinds[t], &kinds[t - 1], harmonics);
  }
  for (int t = layers - 1; t > 0; t--)
    keep_coupled(&kinds[t], &kinds[t + 1], harmonics);
  double *gain = NEW(g->arena, double, g->n_elements);
  const double *neighbours = element_setting(s, "neighbours", 25, 1e-3, 1e5);
  for (int k = 0; k < g->n_elements; k++)
    gain[k] = 1 / sqrt(neighbours[k]);
  const number_table gains = number_table_new(g, g->n_elements, 1, gain, ROW_ELEMENT);

  const knot_grid grid = grid_setting(
      g, s, (knot_grid){.intervals = intervals_setting(s), .depends = ORDERED_PAIR}, 16 * layers * channels);
  const distances at = distances_new(g, &grid);
  expr terms[MAX_HARMONICS];
  spherical_harmonics(at.geometry, at.unit, harmonics.l_max, terms);
  const view Y = edge_scalars(g, &at, terms, (harmonics.l_max + 1) * (harmonics.l_max + 1));
  source sources[MAX_LAYERS + 1] = {{two_body(g, s, &at), true}}, last = sources[0];
  features V = {kinds[0], graph_tensor(g, ON_EDGES, Y.dim, channels)};
  weight_harmonics(g, "two_body.tensor", &at, last, Y, harmonics.l_max, V.all);

  for (int t = 0; t < layers; t++) {
    view environment = graph_tensor(g, ON_ATOMS, Y.dim, channels);
    weight_harmonics(g, LAYER("environment"), &at, last, Y, harmonics.l_max, by(environment, ROW_CENTRE));
    V = tensor_product(g, LAYER("product"), V, environment, &gains, harmonics, kinds[t + 1]);
    sources[t + 1].x = block_of(V, 0);
    sources[t + 1].x = last.x = mlp_of_all(g, LAYER("latent"), &at, sources, t + 2, latent);
    last.is_radial = false;
    if (scalars < last.x.channels)
      sources[t + 1].x = dense(g, LAYER("scalars"), last.x, scalars);
  }
  view on_pairs = mlp_of_all(g, "readout", &at, sources, layers + 1,
                             mlp_setting(s, "readout_hidden", WIDTHS(32), SILU, false));
  view on_atoms = graph_tensor(g, ON_ATOMS, 1, on_pairs.channels);
  add_into(g, on_pairs, by(on_atoms, ROW_CENTRE));
  read_out(g, s, "readout", product(g, on_atoms, gains.view));
}

const model_definition allegro = {
    .info = {.name = "allegro", .has_local_heat_flux = true, .takes_neighbours = true},
    .build = build,
};
