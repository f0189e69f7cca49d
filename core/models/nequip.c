/* NequIP (Batzner et al. 2022), SevenNet (Park et al. 2024) and Nequix (Koker et al. 2025). Each layer, for
 * atom i:
 *
 *   h_i = gate(mix(Σ_j R(r_ij) (up(h_j) ⊗ Y(r̂_ij))) + skip(h_i))
 *
 * The gate applies silu to even scalars and tanh to odd ones, and multiplies each other channel by silu of an
 * extra scalar. The first layer's `up` and `skip` are embeddings. E_i = scale[Z_i] × mlp(h_i) · readout.
 * Nequix has a layer norm before the gate. SevenNet's modalities are biases on the even scalars of `up` and
 * of `mix`; in the first layer they are a part of the embeddings. */
#include "layers/gate.h"
#include "layers/norm.h"
#include "models/model.h"

#include <stdio.h>
#include <string.h>

enum { MAX_LAYERS = 16 };

/* The size of these maps' first values; see dense_into. */
#define UP_GAIN 1.7
#define MIX_GAIN 2

typedef enum {
  BOTH,     /* both parities of each l */
  NATURAL,  /* only those of the harmonics */
  NO_PARITY /* no mirror symmetry, so that all irreps count as even */
} parities;
static const char *const parity_words[] = {[BOTH] = "both", [NATURAL] = "natural", [NO_PARITY] = "none"};

typedef enum { SKIP_BY_ELEMENT, SHARED_SKIP, NO_SKIP } skip_kind;
static const char *const skip_words[] = {
    [SKIP_BY_ELEMENT] = "element", [SHARED_SKIP] = "shared", [NO_SKIP] = "none"};

typedef struct {
  int layers;
  skip_kind skip;
  bool has_layer_norm, has_biases;
  filter harmonics;
  irreps kinds[MAX_LAYERS + 1]; /* of h, before each layer and after the last */
  bessel_basis basis;
  mlp_shape radial;
  knot_grid grid;
} config;

/* ---- The setting `irreps`: the features after each layer, as in "32x0e+16x1o 32x0e" ---- */

/* Reads one, such as "16x1o". Returns its length, or 0 if it is not valid. */
static int parse_irrep(const char *text, irrep *kind) {
  char parity[2];
  int length;
  if (sscanf(text, "%4dx%1d%1[eo]%n", &kind->channels, &kind->l, parity, &length) != 3)
    return 0;
  kind->parity = strcmp(parity, "e") ? ODD : EVEN;
  return kind->channels >= 2 && kind->l >= 0 && kind->l <= L_LIMIT ? length : 0;
}

/* A layer starts with its even scalars, and has no irrep twice. */
static bool may_come_next(const irreps *layer, irrep kind) {
  if (layer->n == 0)
    return kind.l == 0 && kind.parity == EVEN;
  return find_irrep(layer, kind.l, kind.parity) < 0;
}

/* Returns the number of layers. */
static int parse_irreps(settings *s, const char *text, irreps layers[MAX_LAYERS]) {
  int n_layers = 0;
  while (*text && n_layers < MAX_LAYERS) {
    irreps *layer = &layers[n_layers];
    irrep kind;
    const int length = parse_irrep(text, &kind);
    const char separator = text[length];
    const bool ends_layer = separator == ' ' || separator == '\0';
    if (!length || !(ends_layer || separator == '+') || !may_come_next(layer, kind))
      break;
    layer->at[layer->n++] = kind;
    if (ends_layer)
      n_layers++;
    text += separator ? length + 1 : length;
  }
  if (*text || !n_layers)
    fail(s->arena, MLIP_BAD_ARGUMENT,
         "the setting irreps must be like \"32x0e+16x1o 32x0e\": for each layer 0e first, and l up to %d",
         L_LIMIT);
  return n_layers;
}

/* Its default: the same irreps after each layer but the last, which has only scalars. */
static const char *uniform_irreps(graph *g, settings *s, int l_max, parities parity) {
  const int channels = width_setting(s, "channels", 32);
  const int layers = int_setting(s, "layers", 4, 1, MAX_LAYERS);
  irreps kinds = parity == BOTH ? irreps_of_both_parities(channels, l_max) : natural_irreps(channels, l_max);
  const char *layer = "";
  for (int k = 0; k < kinds.n; k++) {
    if (parity == NO_PARITY)
      kinds.at[k].parity = EVEN;
    layer = NAMED(g, "%s%s%dx%s", layer, k > 0 ? "+" : "", channels, irrep_name(g, kinds.at[k]));
  }
  const char *all = NAMED(g, "%dx0e", channels);
  for (int t = 1; t < layers; t++)
    all = NAMED(g, "%s %s", layer, all);
  return all;
}

static config read_config(graph *g, settings *s) {
  config c = {0};
  const parities parity = choice_setting(s, "parity", parity_words, COUNT(parity_words), BOTH);
  c.skip = choice_setting(s, "skip", skip_words, COUNT(skip_words), SKIP_BY_ELEMENT);
  c.has_biases = optional_flag(s, "biases");
  c.has_layer_norm = optional_flag(s, "layer_norm");
  /* With nothing but messages, the norm would undo their fading as the last neighbour leaves. */
  if (c.has_layer_norm && c.skip == NO_SKIP)
    fail(s->arena, MLIP_BAD_ARGUMENT,
         "layer_norm needs a skip connection, or the energy jumps at the cutoff");
  c.harmonics = (filter){.l_max = int_setting(s, "l_max", 2, 0, L_LIMIT), .has_parity = parity != NO_PARITY};
  c.harmonics.is_solid = optional_flag(s, "solid_harmonics");
  const char *text = text_setting(s, "irreps", uniform_irreps(g, s, c.harmonics.l_max, parity));
  c.layers = parse_irreps(s, text, c.kinds + 1);
  c.kinds[0] = natural_irreps(width_setting(s, "embedding", c.kinds[1].at[0].channels), 0);
  c.kinds[c.layers].n = 1; /* only the even scalars reach the energy */
  drop_idle_irreps(c.kinds, c.layers, c.harmonics);

  /* SevenNet has XPLOR's envelope, which starts at this distance, in place of the polynomial one. */
  const double kink =
      has_setting(s, "xplor_from") ? real_setting(s, "xplor_from", 0, 0.5, g->cutoff - 0.01) : 0;
  c.basis = bessel_setting(s, (bessel_basis){.count = 8, .power = kink ? 0 : 6});
  c.radial = mlp_setting(s, "radial_hidden", WIDTHS(64, 64), SILU, NO_BIAS);
  const knot_grid grid = {.intervals = intervals_setting(s), .kink = kink};
  c.grid = grid_setting(g, s, grid, 8 * c.layers * c.kinds[1].at[0].channels);
  return c;
}

/* ---- The layers ---- */

static void add_bias(graph *g, const char *name, features x) {
  const view scalars = block_of(x, 0);
  add_into(g, channel_parameter(g, name, scalars.channels, 0), scalars);
}

/* up(h_j), on each edge. */
static features neighbour_features(graph *g, settings *s, const config *c, int t, features h) {
  features up;
  if (t == 0) {
    up = embedding_features(g, LAYER("up"), c->kinds[0].at[0].channels);
  } else {
    up = features_new(g, ON_ATOMS, h.kinds);
    const bool is_by_element = flag_setting(s, "up_by_element", false);
    linear_into(g, LAYER("up"), h, up, is_by_element ? WEIGHTS_BY_ELEMENT : SHARED_WEIGHTS, UP_GAIN);
    if (c->has_biases)
      add_bias(g, LAYER("up.bias"), up);
  }
  up.all = of_neighbour(g, up.all);
  return up;
}

static void add_skip(graph *g, const config *c, int t, features h, features x) {
  if (t == 0) {
    const view scalars = block_of(x, 0);
    add_into(g, graph_element_parameter(g, LAYER("skip"), 1, scalars.channels, 0, 0.7), scalars);
  } else if (c->skip != NO_SKIP) {
    linear_into(g, LAYER("skip"), h, x, c->skip == SKIP_BY_ELEMENT ? WEIGHTS_BY_ELEMENT : SHARED_WEIGHTS, 1);
  }
}

static features next_layer(graph *g, settings *s, const config *c, int t, features h) {
  const features up = neighbour_features(g, s, c, t, h);
  const distances at = distances_new(g, &c->grid);
  const view gain = one_number(g, neighbour_gain(s));
  const view R = product(g, mlp(g, LAYER("radial"), bessel(g, &at, &c->basis), c->radial), gain);
  const features x = features_new(g, ON_ATOMS, with_gates(c->kinds[t + 1]));
  const messages sums =
      convolve(g, LAYER("radial"), &at, tabulated(g, &at, R, VANISHES), up, c->harmonics, x.kinds);
  mix_messages(g, LAYER("mix"), &sums, x, SHARED_WEIGHTS, MIX_GAIN);
  if (c->has_biases && t > 0)
    add_bias(g, LAYER("mix.bias"), x);
  add_skip(g, c, t, h, x);
  add_state(g, LAYER("electrons"), block_of(x, 0));
  return gate(g, c->has_layer_norm ? layer_norm(g, LAYER("norm"), x) : x, c->kinds[t + 1], SILU);
}

static void build(graph *g, settings *s) {
  const config c = read_config(g, s);
  features h = {0}; /* the first layer does not read it */
  for (int t = 0; t < c.layers; t++) {
    h = next_layer(g, s, &c, t, h);
    read_out_feature_dipoles(g, s, LAYER("readout"), h, c.harmonics.has_parity ? ODD : EVEN);
  }
  const mlp_shape shape = mlp_setting(s, "readout_hidden", (numbers){.count = 0}, SILU, NO_BIAS);
  read_out(g, s, "readout", mlp(g, "readout", h.all, shape));
}

const model_definition nequip = {
    .info = {.name = "nequip", .has_local_heat_flux = true, .takes_neighbours = true, .embeds_state = true},
    .build = build,
};
