/* What models share: the settings of their radial functions and networks, their read-out, and the terms that
 * every one of them ends with. */
#include "layers/novelty.h"
#include "layers/watch.h"
#include "models/model.h"

#include <math.h>

enum { MIN_INTERVALS = 16, USUAL_INTERVALS = 128 };

/* ---- Distances by pair of elements, from the training data ---- */

/* The least distance that training saw. */
static const double *shortest_setting(graph *g, settings *s) {
  return pair_setting(s, "shortest", 1, 1e-5, g->cutoff);
}

/* Where a few close contacts reach far below the rest of the data, the repulsion begins where that rest ends,
 * and the network only has to learn the difference. */
static const double *handover_setting(graph *g, settings *s) {
  return has_setting(s, "handover") ? pair_setting(s, "handover", 1, 1e-5, g->cutoff)
                                    : shortest_setting(g, s);
}

/* The force that the data has at the handover, as a fraction of ZBL's; or NULL. */
static const double *wall_setting(settings *s) {
  return has_setting(s, "wall") ? pair_setting(s, "wall", 0, 0, 2) : NULL;
}

/* Likewise, how fast that force grows. */
static const double *wall_stiffness_setting(settings *s) {
  return pair_setting(s, "wall_stiffness", 1, 0.1, 2);
}

/* The fraction of the shortest distance at which the network begins to level off. */
static const double *bend_setting(settings *s) {
  return pair_setting(s, "bend", NETWORK_BENDS, NETWORK_BENDS, 1);
}

/* The distances of which the bends are the usual fraction. */
static const double *stretched_shortest(graph *g, settings *s) {
  const double *shortest = shortest_setting(g, s);
  if (!has_setting(s, "bend"))
    return shortest;
  const int n_pairs = g->n_elements * g->n_elements;
  const double *bend = bend_setting(s);
  double *stretched = NEW(g->arena, double, n_pairs);
  for (int pair = 0; pair < n_pairs; pair++)
    stretched[pair] = shortest[pair] * (bend[pair] / NETWORK_BENDS);
  return stretched;
}

static bool has_zbl(settings *s) {
  return flag_setting(s, "zbl", has_setting(s, "shortest"));
}

/* NULL if all pairs have the model's cutoff. */
static const double *cutoffs_setting(graph *g, settings *s) {
  return has_setting(s, "pair_cutoffs") ? pair_setting(s, "pair_cutoffs", 0, 1, g->cutoff) : NULL;
}

/* ---- Radial functions and networks ---- */

int intervals_setting(settings *s) {
  const int intervals = int_setting(s, "intervals", USUAL_INTERVALS, 0, MAX_INTERVALS);
  if (has_setting(s, "tables")) /* it is only recorded here, for contexts to read */
    flag_setting(s, "tables", true);
  if (!intervals || s->is_exact)
    return 0;
  s->is_approximated = true;
  return MAX(intervals, MIN_INTERVALS);
}

/* The least distance that the network can see, for any pair. */
static double least_distance_seen(const graph *g, const knot_grid *grid, const double *shortest) {
  if (!shortest)
    return 0;
  double least = g->cutoff;
  for (int pair = 0; pair < g->n_elements * g->n_elements; pair++)
    least = fmin(least, resized_distance(g, grid, pair, shortest[pair] * TABLES_BEGIN));
  return least;
}

knot_grid grid_setting(graph *g, settings *s, knot_grid grid, int width) {
  grid.shortest = has_zbl(s) ? stretched_shortest(g, s) : NULL;
  /* The start is a setting, so that the knots stay where they are when elements are dropped. */
  const double start = least_distance_seen(g, &grid, has_zbl(s) ? shortest_setting(g, s) : NULL);
  grid.start = real_setting(s, "table_start", start, 0, start);
  grid.cutoffs = cutoffs_setting(g, s);
  if (grid.cutoffs && grid.kink)
    fail(g->arena, MLIP_BAD_ARGUMENT, "pair_cutoffs need the polynomial envelope");
  knot_grid_finish(g, &grid, width);
  return grid;
}

bessel_basis bessel_setting(settings *s, bessel_basis basis) {
  basis.count = int_setting(s, "radial_basis", basis.count, 2, MAX_BESSELS);
  basis.decay = real_setting(s, "radial_decay", basis.decay, 0, 4);
  if (basis.power)
    basis.power = int_setting(s, "envelope_power", basis.power, 1, MAX_POWER);
  double whole_numbers[MAX_BESSELS] = {0};
  for (int k = 0; k < basis.count; k++)
    whole_numbers[k] = k + 1;
  basis.frequencies = fixed_list_setting(s, "frequencies", basis.count, whole_numbers, -1e3, 1e3);
  return basis;
}

view gaussian_setting(graph *g, settings *s, view r, gaussian_basis basis) {
  const int count = int_setting(s, "radial_basis", basis.count, 2, MAX_GAUSSIANS);
  const double spacing = (basis.last - basis.first) / (count - 1);
  double even_centres[MAX_GAUSSIANS] = {0};
  double even_rates[MAX_GAUSSIANS] = {0};
  for (int k = 0; k < count; k++) {
    even_centres[k] = basis.first + k * spacing;
    even_rates[k] = basis.sharpness / (spacing * spacing);
  }
  const double *centres = fixed_list_setting(s, "centres", count, even_centres, -1e3, 1e3);
  const double *rates = fixed_list_setting(s, "rates", count, even_rates, 0, 1e6);
  return gaussians(g, r, centres, rates, count);
}

mlp_shape mlp_setting(settings *s, const char *name, numbers widths, activation kind, mlp_bias bias) {
  widths = list_setting(s, name, widths, MAX_DEPTH, MIN_WIDTH, MAX_WIDTH);
  mlp_shape shape = {.depth = widths.count, .activation = kind, .bias = bias};
  for (int k = 0; k < shape.depth; k++)
    shape.widths[k] = (int)widths.at[k];
  return shape;
}

double neighbour_gain(settings *s) {
  return 1 / sqrt(real_setting(s, "neighbours", USUAL_NEIGHBOURS, 1e-3, 1e5));
}

int spins_setting(graph *g, settings *s) {
  const int spins = int_setting(s, "spins", 1, 1, 2);
  g->sees_spin = spins == 2;
  return spins;
}

/* ---- The read-out ---- */

/* With the setting `replay`, which checkpoints of version 1 may have, replayed frames have a read-out of
 * their own, NAME.replay. */
void read_out(graph *g, settings *s, const char *name, view x) {
  enum { FEATURES, SCALE, WEIGHTS, REPLAY_WEIGHTS, STATE };
  note_features(g, x);
  const double *scales = element_setting(s, "energy_scale", 1, -1e6, 1e6);
  const number_table scale = number_table_new(g, g->n_elements, 1, scales, ROW_ELEMENT);
  views in = VIEWS(x, scale.view, channel_parameter(g, name, x.channels, 0.2 / sqrt(x.channels)));
  formula *f = formula_new(g->arena);
  expr weight = load(f, WEIGHTS, 0);
  if (flag_setting(s, "replay", false)) {
    in.at[in.n++] = channel_parameter(g, NAMED(g, "%s.replay", name), x.channels, 0.1);
    in.at[in.n++] = graph_role(g, ON_ATOMS, ROLE_STATE, STATE_WIDTH);
    const expr is_replay = load(f, STATE, STATE_REPLAY);
    const expr unless_replay = mul(f, one_minus(f, is_replay), weight);
    weight = mul_add(f, is_replay, load(f, REPLAY_WEIGHTS, 0), unless_replay);
  }
  const expr weighted = mul(f, weight, load(f, FEATURES, 0));
  store(f, 0, 0, mul(f, weighted, table_entry(f, &scale, SCALE, 0)));
  graph_formula(g, f, in, VIEWS(g->energy));
  read_out_drives(g, s, name, x);
}

/* ---- What every model ends with ---- */

/* The repulsion of an imported MACE or NequIP. */
static void add_tapered_repulsion(graph *g, settings *s) {
  enum { N_TERMS = 8 };
  const int n = g->n_elements;
  const int n_pairs = n * n;
  const double *radii = element_setting(s, "taper_radii", g->cutoff / 2, 1e-3, 100);
  const double *cutoffs = cutoffs_setting(g, s);
  double *range = NEW(g->arena, double, n_pairs);
  for (int pair = 0; pair < n_pairs; pair++)
    range[pair] = cutoffs ? cutoffs[pair] : radii[pair / n] + radii[pair % n];
  tapered_zbl zbl = {.range = range};
  zbl.terms = fixed_list_setting(s, "taper_terms", N_TERMS, (double[N_TERMS]){0}, 0, 100);
  zbl.screening = element_setting(s, "taper_screening", 1, 0, 1e3);
  zbl.strength = real_setting(s, "taper_strength", 0, -1e6, 1e6);
  zbl.power = int_setting(s, "taper_power", 6, 1, MAX_POWER);
  tapered_repulsion(g, s->atomic_numbers, &zbl);
}

/* A pair whose `wall` is 0 gets plain ZBL, as do all in a potential without that setting. */
static void add_wall(graph *g, settings *s) {
  const int n_pairs = g->n_elements * g->n_elements;
  const double *handover = handover_setting(g, s);
  const double *wall = wall_setting(s);
  double *plain_handover = NEW(g->arena, double, n_pairs);
  for (int pair = 0; pair < n_pairs; pair++)
    plain_handover[pair] = wall && wall[pair] ? 0 : handover[pair];
  zbl_repulsion(g, s->atomic_numbers, plain_handover);
  if (!wall)
    return;
  const matched_zbl matched = {
      .edge = handover, .force = wall, .stiffness = wall_stiffness_setting(s), .bend = bend_setting(s)};
  matched_repulsion(g, s->atomic_numbers, &matched);
}

static void add_watch(graph *g, settings *s) {
  pair_limits limits = {.is_from_data = has_setting(s, "shortest")};
  limits.shortest = limits.is_from_data ? shortest_setting(g, s) : shortest_by_radii(g, s->atomic_numbers);
  if (has_setting(s, "pairs_seen"))
    limits.seen = pair_setting(s, "pairs_seen", 1, 0, 1);
  watch_distances(g, limits);
}

/* The charge or the multiplicity of the training data. If it varied, it is "any", and each structure must
 * say. */
static void record_state(settings *s, const char *name, double fallback) {
  if (json_is_string(json_object_get(s->given, name)))
    word_setting(s, name, "any");
  else
    real_setting(s, name, fallback, -1e6, 1e6);
}

void finish_model(graph *g, settings *s) {
  add_flowing_charges(g, s);
  add_into(g, graph_element_parameter(g, "shift", 1, 1, 0, 0), g->energy);
  if (has_zbl(s))
    add_wall(g, s);
  if (has_setting(s, "taper_terms"))
    add_tapered_repulsion(g, s);
  add_watch(g, s);
  /* Reading these keeps them on record even if the repulsion is turned off. */
  if (has_setting(s, "handover"))
    handover_setting(g, s);
  if (has_setting(s, "bend"))
    bend_setting(s);
  if (has_setting(s, "wall_stiffness"))
    wall_stiffness_setting(s);
  wall_setting(s);
  record_state(s, "charge", 0);
  record_state(s, "multiplicity", 1);
  record_dispersion(s);
  if (optional_flag(s, "spread"))
    measure_novelty(g);
}
