#include "layers/charges.h"
#include "layers/watch.h"
#include "models/model.h"

#include <math.h>

static const double *shortest_setting(graph *g, settings *s) {
  return pair_setting(s, "shortest", 1, 1e-5, g->cutoff);
}
/* Where a few close contacts reach far below the rest of the data, the repulsion begins where that rest ends,
 * and the network only has to learn the difference. */
static const double *handover_setting(graph *g, settings *s) {
  return has_setting(s, "handover") ? pair_setting(s, "handover", 1, 1e-5, g->cutoff)
                                    : shortest_setting(g, s);
}
static const double *wall_setting(settings *s) {
  return has_setting(s, "wall") ? pair_setting(s, "wall", 0, 0, 2) : NULL;
}
static bool has_zbl(settings *s) {
  return flag_setting(s, "zbl", has_setting(s, "shortest"));
}

static const double *cutoffs_setting(graph *g, settings *s) {
  return has_setting(s, "pair_cutoffs") ? pair_setting(s, "pair_cutoffs", 0, 1, g->cutoff) : NULL;
}

knot_grid grid_setting(graph *g, settings *s, knot_grid grid, int width) {
  grid.shortest = has_zbl(s) ? shortest_setting(g, s) : NULL;
  double start = grid.shortest ? g->cutoff : 0;
  for (int pair = 0; grid.shortest && pair < g->n_elements * g->n_elements; pair++)
    start = fmin(start, grid.shortest[pair] * TABLES_BEGIN);
  grid.start = real_setting(s, "table_start", start, 0, start); /* it stays when elements are dropped */
  grid.cutoffs = cutoffs_setting(g, s);
  if (grid.cutoffs && grid.kink)
    fail(g->arena, MLIP_BAD_ARGUMENT, "pair_cutoffs need the polynomial envelope");
  knot_grid_finish(g, &grid, width);
  return grid;
}

int intervals_setting(settings *s) {
  int intervals = int_setting(s, "intervals", 128, 0, 4096);
  if (has_setting(s, "tables"))
    flag_setting(s, "tables", true);
  if (!intervals || s->is_exact)
    return 0;
  s->is_approximated = true;
  return MAX(intervals, 16);
}

bessel_basis bessel_setting(settings *s, int count, int power, double decay) {
  bessel_basis basis = {.count = int_setting(s, "radial_basis", count, 2, 64),
                        .decay = real_setting(s, "radial_decay", decay, 0, 4),
                        .power = power ? int_setting(s, "envelope_power", power, 1, MAX_POWER) : 0};
  double whole[64] = {0};
  for (int k = 0; k < basis.count; k++)
    whole[k] = k + 1;
  basis.frequencies = fixed_list_setting(s, "frequencies", basis.count, whole, -1e3, 1e3);
  return basis;
}

view gaussian_setting(graph *g, settings *s, view r, int count, double first, double last, double sharpness) {
  double centres[512] = {0}, rates[COUNT(centres)] = {0};
  count = int_setting(s, "radial_basis", count, 2, COUNT(centres));
  const double spacing = (last - first) / (count - 1);
  for (int k = 0; k < count; k++)
    centres[k] = first + k * spacing, rates[k] = sharpness / (spacing * spacing);
  const double *given = fixed_list_setting(s, "centres", count, centres, -1e3, 1e3);
  return gaussians(g, r, given, fixed_list_setting(s, "rates", count, rates, 0, 1e6), count);
}

mlp_shape mlp_setting(settings *s, const char *name, numbers widths, activation kind, bool has_bias) {
  mlp_shape shape = {.activation = kind, .has_bias = has_bias};
  widths = list_setting(s, name, widths, COUNT(shape.widths), 2, 4096);
  for (; shape.depth < widths.count; shape.depth++)
    shape.widths[shape.depth] = (int)widths.at[shape.depth];
  return shape;
}

double neighbour_gain(settings *s) {
  return 1 / sqrt(real_setting(s, "neighbours", 25, 1e-3, 1e5));
}

/* With the setting `replay`, which checkpoints of version 1 may have, replayed frames have a read-out of
 * their own. */
void read_out(graph *g, settings *s, const char *name, view x) {
  const number_table scale =
      number_table_new(g, g->n_elements, 1, element_setting(s, "energy_scale", 1, -1e6, 1e6), ROW_ELEMENT);
  views in =
      VIEWS(x, scale.view, by(graph_parameter(g, name, 1, x.channels, 0, 0.2 / sqrt(x.channels)), ROW_FIRST));
  formula *f = formula_new(g->arena);
  expr weight = load(f, 2, 0);
  if (flag_setting(s, "replay", false)) {
    in.at[in.n++] = by(graph_parameter(g, NAMED(g, "%s.replay", name), 1, x.channels, 0, 0.1), ROW_FIRST);
    in.at[in.n++] = graph_role(g, ON_ATOMS, ROLE_STATE, STATE_WIDTH);
    expr is_replay = load(f, 4, STATE_REPLAY), own = mul(f, one_minus(f, is_replay), weight);
    weight = mul_add(f, is_replay, load(f, 3, 0), own);
  }
  expr weighted = mul(f, weight, load(f, 0, 0));
  store(f, 0, 0, mul(f, weighted, table_entry(f, &scale, 1, 0)));
  graph_formula(g, f, in, VIEWS(g->energy));
}

int spins_setting(graph *g, settings *s) {
  const int spins = int_setting(s, "spins", 1, 1, 2);
  g->sees_spin = spins == 2;
  return spins;
}

void read_out_charges(graph *g, settings *s, view q) {
  formula *f = formula_new(g->arena);
  expr first = load(f, 0, 0);
  store(f, 0, 0, q.dim > 1 ? add(f, first, load(f, 0, 1)) : first);
  view total = computed(g, f, VIEWS(q), 1);
  add_into(g, total, graph_role(g, ON_ATOMS, ROLE_CHARGE, 1));
  coulomb_method method = {.short_range = real_setting(s, "short_range", MIN(4.6, g->cutoff), 0, g->cutoff)};
  method.has_cosine = choice_setting(s, "short_envelope", "exponential cosine");
  method.damping = real_setting(s, "dsf_damping", 0.2, 0, 10);
  method.cutoff = real_setting(s, "dsf_cutoff", MAX(15, g->cutoff), g->cutoff, 50);
  const int kind = choice_setting(s, "coulomb", "all_pairs dsf none");
  if (kind == 0)
    method.cutoff = INFINITY;
  if (kind < 2)
    add_coulomb_energy(g, total, method);
}

static void add_tapered_repulsion(graph *g, settings *s) {
  const int n = g->n_elements;
  const double *radii = element_setting(s, "taper_radii", g->cutoff / 2, 1e-3, 100),
               *cutoffs = cutoffs_setting(g, s);
  double *range = NEW(g->arena, double, n *n);
  for (int pair = 0; pair < n * n; pair++)
    range[pair] = cutoffs ? cutoffs[pair] : radii[pair / n] + radii[pair % n];
  tapered_zbl zbl = {.terms = fixed_list_setting(s, "taper_terms", 8, (double[8]){0}, 0, 100),
                     .range = range};
  zbl.screening = element_setting(s, "taper_screening", 1, 0, 1e3);
  zbl.strength = real_setting(s, "taper_strength", 0, -1e6, 1e6);
  zbl.power = int_setting(s, "taper_power", 6, 1, MAX_POWER);
  tapered_repulsion(g, s->atomic_numbers, &zbl);
}

/* A pair whose `wall` is 0 gets plain ZBL, as do all in a potential without that setting. */
static void add_wall(graph *g, settings *s) {
  const int n_pairs = g->n_elements * g->n_elements;
  const double *handover = handover_setting(g, s), *shares = wall_setting(s);
  double *plain = NEW(g->arena, double, n_pairs);
  for (int pair = 0; pair < n_pairs; pair++)
    plain[pair] = shares && shares[pair] ? 0 : handover[pair];
  zbl_repulsion(g, s->atomic_numbers, plain);
  if (shares)
    matched_repulsion(g, s->atomic_numbers, shortest_setting(g, s), shares);
}

static void add_watch(graph *g, settings *s) {
  pair_limits limits = {.is_from_data = has_setting(s, "shortest")};
  limits.shortest = limits.is_from_data ? shortest_setting(g, s) : shortest_by_radii(g, s->atomic_numbers);
  if (has_setting(s, "pairs_seen"))
    limits.seen = pair_setting(s, "pairs_seen", 1, 0, 1);
  watch_distances(g, limits);
}

void finish_model(graph *g, settings *s) {
  add_into(g, graph_element_parameter(g, "shift", 1, 1, 0, 0), g->energy);
  if (has_zbl(s))
    add_wall(g, s);
  if (has_setting(s, "taper_terms"))
    add_tapered_repulsion(g, s);
  add_watch(g, s);
  /* These stay if the repulsion is turned off. */
  if (has_setting(s, "handover"))
    handover_setting(g, s);
  wall_setting(s);
  /* Of the training data. Where they varied, they are "any", and each structure must say. */
  for (const char *const *name = (const char *const[]){"charge", "multiplicity", NULL}; *name; name++)
    if (json_is_string(json_object_get(s->given, *name)))
      choice_setting(s, *name, "any");
    else
      real_setting(s, *name, **name == 'm', -1e6, 1e6);
  record_dispersion(s);
}
