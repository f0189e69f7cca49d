/* NequIP (Batzner et al. 2022), and SevenNet (Park et al. 2024). Each layer, for atom i:
 *
 *   h_i = gate(mix(Σ_j R(r_ij) (up(h_j) ⊗ Y(r̂_ij))) + skip(h_i))
 *
 * The gate applies silu to even scalars and tanh to odd ones, and multiplies each other channel by silu of an
 * extra scalar. The first layer's `up` and `skip` are embeddings. E_i = scale[Z_i] × mlp(h_i) · readout. */
#include "models/model.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MAX_LAYERS = 16 };
/* Both parities of each l; only those of the harmonics; or no mirror symmetry, so that all count as even. */
enum { BOTH, NATURAL, NONE };

/* The features after each layer, as in "32x0e+16x1o 32x0e". */
static int parse_irreps(settings *s, const char *text, irreps *layers) {
  int n = 0, length;
  for (irrep next; *text && n < MAX_LAYERS; text += length + (text[length] != 0)) {
    char parity[2];
    if (sscanf(text, "%4dx%1d%1[eo]%n", &next.channels, &next.l, parity, &length) != 3 ||
        !strchr("+ ", text[length]))
      break;
    next.parity = *parity == 'e' ? 1 : -1;
    if (next.channels < 2 || next.l < 0 || next.l > L_LIMIT ||
        find_irrep(&layers[n], next.l, next.parity) >= 0 || (!layers[n].n && (next.l || next.parity < 0)))
      break;
    layers[n].at[layers[n].n++] = next;
    n += text[length] != '+';
  }
  if (*text || !n)
    fail(s->arena, MLIP_BAD_ARGUMENT,
         "the setting irreps must be like \"32x0e+16x1o 32x0e\": for each layer 0e first, and l up to 3");
  return n;
}

static const char *uniform_irreps(graph *g, settings *s, filter harmonics, int parity) {
  const int channels = width_setting(s, "channels", 32);
  const char *layer = "", *all = NAMED(g, "%dx0e", channels);
  for (int l = 0; l <= harmonics.l_max; l++)
    for (int sign = 1; sign >= -1; sign -= 2)
      if (parity == BOTH || sign == (parity == NATURAL && l % 2 ? -1 : 1))
        layer = NAMED(g, "%s%s%dx%s", layer, *layer ? "+" : "", channels, irrep_name(g, (irrep){0, l, sign}));
  for (int t = int_setting(s, "layers", 4, 1, MAX_LAYERS); t > 1; t--)
    all = NAMED(g, "%s %s", layer, all);
  return all;
}

/* The gates follow the even scalars. */
static irreps with_gates(irreps kinds) {
  for (int k = 1; k < kinds.n; k++)
    kinds.at[0].channels += kinds.at[k].l ? kinds.at[k].channels : 0;
  return kinds;
}

static features gate(graph *g, features x, irreps kinds) {
  features y = features_new(g, ON_ATOMS, kinds);
  for (int k = 0, offset = kinds.at[0].channels; k < kinds.n; k++) {
    const irrep kind = kinds.at[k];
    formula *f = formula_new(g->arena);
    expr factor = activation_of(f, !kind.l && kind.parity < 0 ? TANH : SILU, load(f, kind.l > 0, 0));
    for (int m = 0; m <= 2 * kind.l; m++)
      store(f, 0, m, kind.l ? mul(f, factor, load(f, 0, m)) : factor);
    view own = reshaped(block_of(x, k), 2 * kind.l + 1, kind.channels);
    graph_formula(g, f, VIEWS(own, kind.l ? part_of(x.all, offset, 1, kind.channels) : own),
                  VIEWS(block_of(y, k)));
    offset += kind.l ? kind.channels : 0;
  }
  return y;
}

static void build(graph *g, settings *s) {
  const int parity = choice_setting(s, "parity", "both natural none"),
            skip = choice_setting(s, "skip", "element shared none");
  const filter harmonics = {int_setting(s, "l_max", 2, 0, L_LIMIT), parity != NONE};
  irreps kinds[MAX_LAYERS + 1] = {{0}};
  const int layers =
      parse_irreps(s, text_setting(s, "irreps", uniform_irreps(g, s, harmonics, parity)), kinds + 1);
  kinds[0] = natural_irreps(width_setting(s, "embedding", kinds[1].at[0].channels), 0);
  /* Irreps that nothing reaches, or that cannot reach the energy, are left out. */
  kinds[layers].n = 1;
  for (int t = 1; t < layers; t++)
    keep_coupled(&kinds[t], &kinds[t - 1], harmonics);
  for (int t = layers - 1; t > 0; t--)
    keep_coupled(&kinds[t], &kinds[t + 1], harmonics);

  const double kink =
      has_setting(s, "xplor_from") ? real_setting(s, "xplor_from", 0, 0.5, g->cutoff - 0.01) : 0;
  const bessel_basis basis = bessel_setting(s, 8, kink ? 0 : 6, 0);
  const mlp_shape radial = mlp_setting(s, "radial_hidden", WIDTHS(64, 64), SILU, false);
  const knot_grid grid = grid_setting(g, s, (knot_grid){.intervals = intervals_setting(s), .kink = kink},
                                      8 * layers * kinds[1].at[0].channels);

  features h = {0};
  for (int t = 0; t < layers; t++) {
    features up =
        t ? features_new(g, ON_ATOMS, kinds[t])
          : (features){kinds[0], graph_element_parameter(g, LAYER("up"), 1, kinds[0].at[0].channels, 0, 1)};
    if (t)
      linear_into(g, LAYER("up"), h, up, flag_setting(s, "up_by_element", false), 1.7);
    up.all = by(up.all, t ? ROW_NEIGHBOUR : ROW_NEIGHBOUR_ELEMENT);

    const distances at = distances_new(g, &grid);
    view R =
        product(g, mlp(g, LAYER("radial"), bessel(g, &at, &basis), radial), one_number(g, neighbour_gain(s)));
    features x = features_new(g, ON_ATOMS, with_gates(kinds[t + 1]));
    const messages m = convolve(g, LAYER("radial"), &at, tabulated(g, &at, R, true), up, harmonics, x.kinds);
    mix_messages(g, LAYER("mix"), &m, x, false, 2);
    if (t && skip < 2)
      linear_into(g, LAYER("skip"), h, x, skip == 0, 1);
    if (!t)
      add_into(g, graph_element_parameter(g, LAYER("skip"), 1, x.kinds.at[0].channels, 0, 0.7),
               block_of(x, 0));
    h = gate(g, x, kinds[t + 1]);
  }
  read_out(g, s, "readout",
           mlp(g, "readout", h.all, mlp_setting(s, "readout_hidden", (numbers){0}, SILU, false)));
}

const model_definition nequip = {
    .info = {.name = "nequip", .has_local_heat_flux = true, .takes_neighbours = true},
    .build = build,
};
