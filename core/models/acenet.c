/* acenet: layers of atomic cluster expansion, joined by cheap messages. Each layer, for atom i:
 *
 *   A[lm][c] = Σ_j R[l][c](r_ij) Y[lm](r̂_ij) (embedding[Z_j][c] + s_j[c]) + terms in v_j; see expansion.c
 *   B[lm]    = (A[lm] × gate[Z_i]) · mix[l]
 *   a        = silu(invariants(B) · W + s_i · U + bias[Z_i]) - silu(bias[Z_i])
 *   a       += silu(a · D)
 *   E_i     += scale × a · readout
 *   s_i     += a · V
 *   v_i[lm]  = (B[lm] × (1 + a · G[l])) · T[l]        for l from 1 to state_l_max
 *
 * Among the parameters, W is named `invariants`, U `state`, D `deep`, V `update`, G `tensor_gate` and T
 * `tensors`.
 *
 * The state, s and v, starts at zero, and it is all that crosses edges and ranks. The invariants are bounded,
 * and so the energy is: stacked cubics would make walls and holes of thousands of eV just outside the data.
 */
#include "layers/periodic_table.h"
#include "models/model.h"

#include <math.h>

/* The size of these matrices' first values; see dense_into. */
#define INVARIANTS_GAIN 0.4
#define STATE_GAIN 0.3
#define UPDATE_GAIN 0.6
#define TENSOR_GATE_GAIN 0.5
#define TENSORS_GAIN 0.05

typedef struct {
  int layers, channels, hidden;
  int l_max, later_l_max, state_l_max; /* of the first layer, of the others, and of v */
  int degree_sum;                      /* see invariants */
  bool has_gate;
  bool starts_bare;   /* the first layer has no embedding, gate or mix, which add nothing for one element */
  const int *related; /* the atomic numbers, if the elements share their parameters; or NULL */
  mlp_shape radial;
  bessel_basis basis;
  knot_grid grid;
  double bound, neighbour_gain, angular_decay;
} config;

/* It is recorded only if it is given, so that other potentials' files stay as they were. */
static int optional_degree(settings *s, const char *name, int fallback, int least, int most) {
  if (!has_setting(s, name))
    return fallback;
  const int degree = int_setting(s, name, fallback, least, MAX(most, L_LIMIT));
  return MIN(degree, most);
}

static config read_config(graph *g, settings *s) {
  config c;
  c.layers = int_setting(s, "layers", 3, 1, 8);
  c.l_max = int_setting(s, "l_max", 3, 1, L_LIMIT);
  c.later_l_max = optional_degree(s, "later_l_max", c.l_max, 1, c.l_max);
  c.state_l_max = optional_degree(s, "state_l_max", 0, 0, c.later_l_max);
  c.degree_sum = optional_degree(s, "degree_sum", 3 * L_LIMIT, 0, 3 * L_LIMIT);
  c.starts_bare = optional_flag(s, "starts_bare");
  if (c.starts_bare && g->n_elements > 1)
    fail(s->arena, MLIP_BAD_ARGUMENT, "starts_bare is for one element, since it cannot tell several apart");
  c.channels = width_setting(s, "channels", 32);
  c.hidden = width_setting(s, "hidden", 64);
  c.has_gate = flag_setting(s, "gate", g->n_elements > 1); /* with one element, the mix does the same */
  c.related = optional_flag(s, "periodic_table") ? s->atomic_numbers : NULL;
  c.radial = mlp_setting(s, "radial_hidden", WIDTHS(32), SILU, NO_BIAS);
  c.basis = bessel_setting(s, (bessel_basis){.count = 8, .power = 5, .decay = 1, .envelope_last = true});
  /* The model is defined by its coarse table, so it has that table in float64 and after training too. */
  const int intervals = int_setting(s, "intervals", 48, 8, MAX_INTERVALS);
  const double *sizes = has_setting(s, "sizes") ? element_setting(s, "sizes", 1, 0.1, 10) : NULL;
  c.grid = grid_setting(g, s, (knot_grid){.intervals = intervals, .in_root = true, .sizes = sizes}, 1);
  c.bound = real_setting(s, "bound", 3, 0.1, 1e6);
  c.neighbour_gain = neighbour_gain(s);
  if (has_setting(s, "radial_gain"))
    c.neighbour_gain *= real_setting(s, "radial_gain", 1, 0.01, 100);
  c.angular_decay = has_setting(s, "angular_decay") ? real_setting(s, "angular_decay", 1, 0.1, 1) : 1;
  return c;
}

static view by_element(graph *g, const config *c, const char *name, int width, double mean, double spread) {
  if (c->related)
    return related_rows(g, name, c->related, width, mean, spread);
  return graph_element_parameter(g, name, 1, width, mean, spread);
}

static bool is_bare(const config *c, int t) {
  return t == 0 && c->starts_bare;
}

/* What a layer leaves to the next. `sent` is [lm][c], and has v. Ranks exchange it as one. */
typedef struct {
  view scalars, sent;
} layer_state;

/* embedding[Z] + s, and then v. */
static view sent_features(graph *g, const config *c, int t, layer_state state) {
  if (is_bare(c, t))
    return (view){0};
  const double mean = c->related ? 1 : 0; /* related elements start alike */
  const double spread = c->related ? 0.5 : 1;
  const view embedding = by_element(g, c, LAYER("embedding"), c->channels, mean, spread);
  if (t == 0)
    return embedding;
  add_into(g, embedding, components(state.sent, 0, 1));
  add_into(g, state.scalars, components(state.sent, 0, 1));
  return state.sent;
}

static int l_max_of(const config *c, int t) {
  return t == 0 ? c->l_max : c->later_l_max;
}

/* R, as [l][c]. */
static view radial_table(graph *g, const config *c, int t, const distances *at) {
  const int n_degrees = l_max_of(c, t) + 1;
  view R = mlp(g, LAYER("radial"), bessel(g, at, &c->basis), c->radial);
  R = product(g, R, bessel_envelope(g, at, &c->basis, c->neighbour_gain));
  R = dense(g, LAYER("radial.0e"), tabulated(g, at, R, VANISHES), n_degrees * c->channels);
  R = reshaped(R, n_degrees, c->channels);
  if (c->angular_decay == 1)
    return R;
  double *factors = NEW(g->arena, double, n_degrees);
  for (int l = 0; l < n_degrees; l++)
    factors[l] = pow(c->angular_decay, l);
  return product(g, R, by(graph_constant(g, 1, n_degrees, 1, factors), ROW_FIRST));
}

/* B, as [lm][c]. */
static view expand_neighbours(graph *g, const config *c, int t, layer_state state) {
  const view sent = sent_features(g, c, t, state);
  const distances at = distances_new(g, &c->grid);
  const irreps kinds = natural_irreps(c->channels, l_max_of(c, t));
  features A = {.kinds = kinds, .all = expand(g, &at, radial_table(g, c, t, &at), sent)};
  if (is_bare(c, t))
    return A.all;
  const features B = features_new(g, ON_ATOMS, kinds);
  if (c->has_gate)
    A.all = product(g, A.all, by_element(g, c, LAYER("gate"), c->channels, 1, 0.5));
  linear_into(g, LAYER("mix"), A, B, SHARED_WEIGHTS, 1);
  return reshaped(B.all, A.all.dim, c->channels);
}

/* silu(z + bias) - silu(bias), which is zero for a lone atom. */
static view shifted_silu(graph *g, view z, view bias) {
  enum { Z, BIAS };
  formula *f = formula_new(g->arena);
  const expr b = load(f, BIAS, 0);
  const expr shifted = activation_of(f, SILU, add(f, b, load(f, Z, 0)));
  store(f, 0, 0, sub(f, shifted, activation_of(f, SILU, b)));
  return computed(g, f, VIEWS(z, bias), z.channels);
}

/* a */
static view hidden_features(graph *g, const config *c, int t, view B, view state) {
  const view z = graph_tensor(g, ON_ATOMS, 1, c->hidden);
  dense_into(g, LAYER("invariants"), flattened(invariants(g, B, l_max_of(c, t), c->degree_sum, c->bound)), z,
             INVARIANTS_GAIN);
  if (t > 0)
    dense_into(g, LAYER("state"), state, z, STATE_GAIN);
  add_state(g, LAYER("electrons"), z);
  const view first = shifted_silu(g, z, by_element(g, c, LAYER("bias"), c->hidden, 0, 0.3));
  const view a = activated(g, dense(g, LAYER("deep"), first, c->hidden), SILU);
  add_into(g, first, a);
  return a;
}

static view next_scalars(graph *g, const config *c, int t, view a, view state) {
  const view next = graph_like(g, a, 1, c->channels);
  dense_into(g, LAYER("update"), a, next, UPDATE_GAIN);
  if (t > 0)
    add_into(g, state, next);
  return next;
}

/* B[lm] × (1 + a · G[l]), from degree 1 on. */
static view gated_tensors(graph *g, const config *c, int t, view B, view a) {
  const view gates = graph_like(g, a, 1, c->state_l_max * c->channels);
  dense_into(g, LAYER("tensor_gate"), a, gates, TENSOR_GATE_GAIN);
  enum { FEATURES, GATES };
  formula *f = formula_new(g->arena);
  for (int l = 1; l <= c->state_l_max; l++) {
    const expr gate = plus(f, 1, load(f, GATES, l - 1));
    for (int lm = l * l; lm < count_harmonics(l); lm++)
      store(f, 0, lm - 1, mul(f, gate, load(f, FEATURES, lm)));
  }
  return computed(g, f, VIEWS(B, reshaped(gates, c->state_l_max, c->channels)), c->channels);
}

/* v, after a place for the scalars. */
static view next_sent(graph *g, const config *c, int t, view B, view a) {
  const view sent = graph_like(g, a, count_harmonics(c->state_l_max), c->channels);
  if (!c->state_l_max)
    return sent;
  const view gated = gated_tensors(g, c, t, B, a);
  for (int l = 1; l <= c->state_l_max; l++)
    dense_into(g, NAMED(g, "%s.%d", LAYER("tensors"), l), components(gated, l * l - 1, 2 * l + 1),
               components(sent, l * l, 2 * l + 1), TENSORS_GAIN);
  return sent;
}

static void build(graph *g, settings *s) {
  const config c = read_config(g, s);
  g->budget = 0;           /* keep as little as possible between stages, and compute the rest again */
  layer_state state = {0}; /* the first layer does not read it */
  for (int t = 0; t < c.layers; t++) {
    const view B = expand_neighbours(g, &c, t, state);
    const view a = hidden_features(g, &c, t, B, state.scalars);
    read_out(g, s, LAYER("readout"), a);
    read_out_dipoles(g, s, LAYER("readout"), components(B, 1, 3), a);
    if (t + 1 == c.layers)
      break;
    state.scalars = next_scalars(g, &c, t, a, state.scalars);
    state.sent = next_sent(g, &c, t, B, a);
  }
}

const model_definition acenet = {
    .info = {.name = "acenet",
             .has_local_heat_flux = true,
             .takes_neighbours = true,
             .embeds_state = true,
             /* With this gain, the sums bend the invariants from the start, and a fit converges several times
                as fast. */
             .training_settings =
                 "{\"layers\": 2, \"l_max\": 4, \"later_l_max\": 3, \"state_l_max\": 2, \"radial_gain\": 2}"},
    .build = build,
};
