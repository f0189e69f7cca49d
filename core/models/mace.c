/* MACE (Batatia et al. 2022). Each layer, for atom i:
 *
 *   A   = mix(Σ_j R(r_ij) (up(h_j) ⊗ Y(r̂_ij))) / (1 + ρ),  ρ = Σ_j tanh((basis(r_ij) · density)²) or 0
 *   h_i = linear(Σ_k product[Z_i][k] × monomial_k(A)) + skip[Z_i](h_i)
 *   E_i += scale × h_i · readout, after silu in the last layer
 *
 * Linear maps that follow each other are one here. So a layer without `skip` has a `mix` for each element,
 * the first layer's `up` and `skip` are embeddings, and the last layer's h is the read-out's hidden layer.
 * `bound` is our addition: each channel of A levels off at that norm, which keeps the energy moderate.
 *
 * In the non-linear layer of MACE-MH-1 and MACE-OMOL (Batatia et al. 2025), R and ρ come from networks that
 * also see Z_i and Z_j, `skip` is the same for all elements, and A goes through a gate:
 *
 *   A = gated(gate(mix(Σ_j …) / (1 + βρ) + residual(up(h_i))))
 *
 * With classes of charge and multiplicity, the first h is embedding[Z_i] + silu(the classes' embedding). */
#include "layers/gate.h"
#include "layers/pair_network.h"
#include "models/model.h"

#include <math.h>

/* The size of these maps' first values; see dense_into. */
#define MIX_GAIN 2
#define LINEAR_GAIN 2
#define SKIP_GAIN 0.5
#define GATED_GAIN 2
enum { DENSITY_WIDTH = 64 }; /* of the hidden layer for ρ in a non-linear layer */

/* A residual layer has `skip`, and one with a density has ρ. A non-linear one has both. */
typedef enum { RESIDUAL, DENSITY_RESIDUAL, PLAIN, DENSITY, NONLINEAR } interaction;
static const char *const interaction_words[] = {[RESIDUAL] = "residual",
                                                [DENSITY_RESIDUAL] = "density_residual",
                                                [PLAIN] = "plain",
                                                [DENSITY] = "density",
                                                [NONLINEAR] = "nonlinear"};

typedef struct {
  bool has_skip, has_density, is_nonlinear;
  irreps sent; /* of up(h) */
} layer_kind;

typedef struct {
  int layers, channels, l_max, hidden_l;
  layer_kind first, later;
  mlp_shape radial;
  bessel_basis basis;
  table_ending ending;
  knot_grid grid;
} config;

static layer_kind interaction_setting(settings *s, const char *name) {
  const interaction chosen = choice_setting(s, name, interaction_words, COUNT(interaction_words), RESIDUAL);
  return (layer_kind){.has_skip = chosen != PLAIN && chosen != DENSITY,
                      .has_density = chosen != PLAIN && chosen != RESIDUAL,
                      .is_nonlinear = chosen == NONLINEAR};
}

/* up(h) has the irreps of h, unless this setting lists the channels of each l. */
static irreps sent_setting(settings *s, const char *name, irreps of_h) {
  if (!has_setting(s, name))
    return of_h;
  const numbers widths = list_setting(s, name, WIDTHS(MIN_WIDTH), of_h.n, MIN_WIDTH, MAX_WIDTH);
  if (!widths.count)
    fail(s->arena, MLIP_BAD_ARGUMENT, "the setting %s must list at least the number of scalars", name);
  of_h.n = widths.count;
  for (int l = 0; l < widths.count; l++)
    of_h.at[l].channels = (int)widths.at[l];
  return of_h;
}

static config read_config(graph *g, settings *s) {
  config c;
  c.layers = int_setting(s, "layers", 2, 1, 8);
  c.channels = width_setting(s, "channels", 64);
  c.l_max = int_setting(s, "l_max", 3, 1, L_LIMIT);
  c.hidden_l = int_setting(s, "hidden_l", 1, 0, MIN(2, c.l_max));
  c.first = interaction_setting(s, "first_interaction");
  c.later = interaction_setting(s, "interaction");
  c.first.sent = sent_setting(s, "first_edge_channels", natural_irreps(c.channels, 0));
  c.later.sent = sent_setting(s, "edge_channels", natural_irreps(c.channels, c.hidden_l));
  const bool sees_elements = c.first.is_nonlinear || c.later.is_nonlinear;
  c.radial = mlp_setting(s, "radial_hidden", WIDTHS(64, 64, 64), SILU, NO_BIAS);
  c.basis = bessel_setting(s, (bessel_basis){.count = 8, .power = 5});
  c.basis.envelope_last = flag_setting(s, "envelope_last", sees_elements);
  c.ending = sees_elements && !c.basis.envelope_last ? ENDS_ANYWHERE : VANISHES; /* by its biases */
  const bool has_agnesi = has_setting(s, "agnesi");
  if (has_agnesi) {
    c.basis.agnesi = fixed_list_setting(s, "agnesi", 3, NULL, 0, 100);
    c.basis.radii = element_setting(s, "radii", 1, 1e-3, 100);
  }
  const pair_dependence of_basis = has_agnesi ? UNORDERED_PAIR : ANY_PAIR;
  const knot_grid grid = {.intervals = intervals_setting(s),
                          .depends = sees_elements ? ORDERED_PAIR : of_basis,
                          .in_root = has_agnesi};
  c.grid =
      grid_setting(g, s, grid, c.layers * c.later.sent.at[0].channels * (c.l_max + 1) * (c.hidden_l + 1));
  return c;
}

static const layer_kind *kind_of(const config *c, int t) {
  return t == 0 ? &c->first : &c->later;
}

/* Without classes, it has no irreps, and stands for the element alone. */
static features first_features(graph *g, settings *s, const config *c) {
  if (!classes_setting(g, s))
    return (features){0};
  const view state = activated(g, embedded_classes(g, "classes", c->channels), SILU);
  read_out(g, s, "classes.readout", state);
  const features h = features_new(g, ON_ATOMS, natural_irreps(c->channels, 0));
  add_into(g, state, h.all);
  add_into(g, embedding_features(g, "embedding", c->channels).all, h.all);
  return h;
}

/* y += a linear map of x, or an embedding if the layer's h is the element alone. */
static void add_shortcut(graph *g, const char *name, features h, features x, features y,
                         weight_sharing sharing) {
  if (h.kinds.n) {
    linear_into(g, name, x, y, sharing, SKIP_GAIN);
  } else {
    const view scalars = block_of(y, 0);
    add_into(g, graph_element_parameter(g, name, 1, scalars.channels, 0, SKIP_GAIN), scalars);
  }
}

/* up(h) */
static features sent_features(graph *g, int t, features h, irreps kinds) {
  if (!h.kinds.n)
    return embedding_features(g, LAYER("up"), kinds.at[0].channels);
  const features up = features_new(g, ON_ATOMS, kinds);
  linear_into(g, LAYER("up"), h, up, SHARED_WEIGHTS, 1);
  return up;
}

/* The gain, times the envelope unless the basis already has that. */
static view factor_after_network(graph *g, const distances *at, const bessel_basis *basis, double gain) {
  return basis->envelope_last ? bessel_envelope(g, at, basis, gain) : one_number(g, gain);
}

/* Σ_j R(r_ij) (up(h_j) ⊗ Y(r̂_ij)) */
static messages neighbour_sums(graph *g, settings *s, const config *c, int t, const distances *at, view waves,
                               features up) {
  view R;
  if (kind_of(c, t)->is_nonlinear) {
    const view factor = factor_after_network(g, at, &c->basis, neighbour_gain(s));
    R = pair_network(g, LAYER("radial"), at, waves, c->radial, factor);
  } else {
    R = mlp(g, LAYER("radial"), waves, c->radial);
    R = product(g, R, factor_after_network(g, at, &c->basis, neighbour_gain(s)));
  }
  up.all = of_neighbour(g, up.all);
  const filter harmonics = {.l_max = c->l_max, .has_parity = true};
  return convolve(g, LAYER("radial"), at, tabulated(g, at, R, c->ending), up, harmonics,
                  natural_irreps(c->channels, c->l_max));
}

/* 1 / (1 + βρ). β is a setting, since training could take it below zero, to a pole. */
static view inverse_density(graph *g, settings *s, const config *c, int t, const distances *at, view waves) {
  const view envelope = factor_after_network(g, at, &c->basis, 1);
  double beta = 1;
  if (kind_of(c, t)->is_nonlinear) {
    const mlp_shape shape = {.depth = 1, .widths = {DENSITY_WIDTH}, .activation = SILU};
    waves = pair_network(g, LAYER("density"), at, waves, shape, one_number(g, 1));
    beta = real_setting(s, LAYER("density_weight"), 1, -1e6, 1e6);
  }
  const view projection = dense(g, LAYER("density"), waves, 1);
  enum { PROJECTION, ENVELOPE };
  formula *f = formula_new(g->arena);
  const expr y = load(f, PROJECTION, 0);
  const expr bounded = activation_of(f, TANH, mul(f, y, y));
  store(f, 0, 0, mul(f, bounded, load(f, ENVELOPE, 0)));
  view terms = computed(g, f, VIEWS(projection, envelope), 1);
  terms = on_edges(g, at, tabulated(g, at, terms, c->ending));
  const view density = graph_tensor(g, ON_ATOMS, 1, 1);
  add_radial_into(g, at, terms, by(density, ROW_CENTRE));

  formula *inverse = formula_new(g->arena);
  store(inverse, 0, 0,
        apply(inverse, TERM_INVERSE, plus(inverse, 1, times(inverse, beta, load(inverse, 0, 0)))));
  return computed(g, inverse, VIEWS(density), 1);
}

/* A of a non-linear layer, from sums that have been divided by the density. */
static features gated_sums(graph *g, int t, const messages *sums, features h, features up) {
  const features x = features_new(g, ON_ATOMS, with_gates(sums->to));
  mix_messages(g, LAYER("mix"), sums, x, SHARED_WEIGHTS, MIX_GAIN);
  add_shortcut(g, LAYER("residual"), h, up, x, SHARED_WEIGHTS);
  const features A = features_new(g, ON_ATOMS, sums->to);
  linear_into(g, LAYER("gated"), gate(g, x, sums->to, SIGMOID), A, SHARED_WEIGHTS, GATED_GAIN);
  return A;
}

/* Σ_k product[Z_i][k] × monomial_k(A × scale), with irreps up to L_max. The monomials are recorded among the
 * settings, since they are the meaning of the rows of `product`. */
static features contraction(graph *g, settings *s, const config *c, int t, features A, const view *scale,
                            int L_max) {
  add_state(g, LAYER("electrons"), block_of(A, 0));
  const int correlation = int_setting(s, "correlation", 3, 1, 3);
  monomial list[MAX_MONOMIALS];
  const int count = list_monomials(g->arena, c->l_max, L_max, correlation, list);
  json_t *record = json_array();
  for (const monomial *m = list; m < list + count; m++)
    json_array_append_new(record, json_pack("[iiiii]", m->L, m->l1, m->l2, m->pair, m->l3));
  json_object_set_new(s->used, LAYER("monomials"), record);
  const double bound = has_setting(s, "bound") ? real_setting(s, "bound", 0, 0.1, 1e6) : INFINITY;
  const view by_harmonic = reshaped(A.all, count_harmonics(c->l_max), c->channels);
  const weight_sharing sharing = optional_flag(s, "shared_product") ? SHARED_WEIGHTS : WEIGHTS_BY_ELEMENT;
  return symmetric_contraction(g, LAYER("product"), by_harmonic, scale, bound, list, count, sharing);
}

/* The products of A, with irreps up to L_max. */
static features many_body_features(graph *g, settings *s, const config *c, int t, features h, int L_max) {
  const layer_kind *kind = kind_of(c, t);
  const features up = sent_features(g, t, h, kind->sent);
  const distances at = distances_new(g, &c->grid);
  const view waves = bessel(g, &at, &c->basis);
  messages sums = neighbour_sums(g, s, c, t, &at, waves, up);
  if (kind->is_nonlinear) {
    sums = scaled_messages(g, sums, inverse_density(g, s, c, t, &at, waves));
    return contraction(g, s, c, t, gated_sums(g, t, &sums, h, up), NULL, L_max);
  }
  const features A = features_new(g, ON_ATOMS, sums.to);
  mix_messages(g, LAYER("mix"), &sums, A, kind->has_skip ? SHARED_WEIGHTS : WEIGHTS_BY_ELEMENT, MIX_GAIN);
  if (!kind->has_density)
    return contraction(g, s, c, t, A, NULL, L_max);
  const view scale = inverse_density(g, s, c, t, &at, waves);
  return contraction(g, s, c, t, A, &scale, L_max);
}

static features next_layer(graph *g, settings *s, const config *c, int t, features h) {
  const bool is_last = t + 1 == c->layers;
  const features B = many_body_features(g, s, c, t, h, is_last ? 0 : c->hidden_l);
  const irreps kinds =
      is_last ? natural_irreps(width_setting(s, "hidden", 16), 0) : natural_irreps(c->channels, c->hidden_l);
  const features next = features_new(g, ON_ATOMS, kinds);
  linear_into(g, LAYER("linear"), B, next, SHARED_WEIGHTS, LINEAR_GAIN);
  const layer_kind *kind = kind_of(c, t);
  if (kind->has_skip)
    add_shortcut(g, LAYER("skip"), h, h, next, kind->is_nonlinear ? SHARED_WEIGHTS : WEIGHTS_BY_ELEMENT);
  return next;
}

/* What the last layer's read-out sees. */
static view last_scalars(graph *g, settings *s, features h) {
  const view x = activated(g, h.all, SILU);
  return optional_flag(s, "deep_readout") ? affine(g, "readout.deep", x, x.channels, SILU) : x;
}

static void build(graph *g, settings *s) {
  const config c = read_config(g, s);
  features h = first_features(g, s, &c);
  for (int t = 0; t < c.layers; t++) {
    h = next_layer(g, s, &c, t, h);
    read_out(g, s, LAYER("readout"), t + 1 == c.layers ? last_scalars(g, s, h) : block_of(h, 0));
    read_out_feature_dipoles(g, s, LAYER("readout"), h, ODD);
  }
}

const model_definition mace = {
    .info = {.name = "mace",
             .has_local_heat_flux = true,
             .takes_neighbours = true,
             .embeds_state = true,
             /* They keep it smooth and bounded outside its data. Imported models have neither. */
             .training_settings = "{\"bound\": 10, \"radial_decay\": 1}"},
    .build = build,
};
