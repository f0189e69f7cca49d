/* MACE (Batatia et al. 2022). Each layer, for atom i:
 *
 *   A   = mix(Σ_j R(r_ij) (up(h_j) ⊗ Y(r̂_ij))) / (1 + ρ),  ρ = Σ_j tanh((basis(r_ij) · density)²) or 0
 *   h_i = linear(Σ_k product[Z_i][k] × monomial_k(A)) + skip[Z_i](h_i)
 *   E_i += scale × h_i · readout, after silu in the last layer
 *
 * Linear maps that follow each other are one here. So a layer without `skip` has a `mix` for each element,
 * the first layer's `up` and `skip` are embeddings, and the last layer's h is the read-out's hidden layer.
 * `bound` is our addition: each channel of A levels off at that norm, which keeps the energy moderate. */
#include "models/model.h"

#include <math.h>

enum { DENSITY = 1, PLAIN = 2 }; /* the bits of an interaction */
#define INTERACTIONS "residual density_residual plain density"

static view inverse_density(graph *g, const char *name, const distances *at, view basis, view envelope) {
  formula *f = formula_new(g->arena);
  expr y = load(f, 0, 0), bounded = activation_of(f, TANH, mul(f, y, y));
  store(f, 0, 0, mul(f, bounded, load(f, 1, 0)));
  view terms =
      on_edges(g, at, tabulated(g, at, computed(g, f, VIEWS(dense(g, name, basis, 1), envelope), 1), true));
  view density = graph_tensor(g, ON_ATOMS, 1, 1);
  f = formula_new(g->arena);
  store(f, 0, 0, radial_value(f, at, terms, 0, 0));
  graph_formula(g, f, VIEWS(terms, at->weights), VIEWS(by(density, ROW_CENTRE)));
  f = formula_new(g->arena);
  store(f, 0, 0, apply(f, TERM_INVERSE, plus(f, 1, load(f, 0, 0))));
  return computed(g, f, VIEWS(density), 1);
}

static view envelope_after_network(graph *g, const distances *at, const bessel_basis *basis, double gain) {
  return basis->envelope_last ? bessel_envelope(g, at, basis, gain) : one_number(g, gain);
}

/* The monomials are recorded, as the meaning of the rows of `product`. */
static features contraction(graph *g, settings *s, int t, view A, const view *scale, int l_max, int L_max) {
  monomial list[MAX_MONOMIALS];
  const int count = list_monomials(g->arena, l_max, L_max, int_setting(s, "correlation", 3, 1, 3), list);
  json_t *record = json_array();
  for (const monomial *m = list; m < list + count; m++)
    json_array_append_new(record, json_pack("[iiiii]", m->L, m->l1, m->l2, m->pair, m->l3));
  json_object_set_new(s->used, LAYER("monomials"), record);
  const double bound = has_setting(s, "bound") ? real_setting(s, "bound", 0, 0.1, 1e6) : INFINITY;
  return symmetric_contraction(g, LAYER("product"), A, scale, bound, list, count);
}

static void build(graph *g, settings *s) {
  const int layers = int_setting(s, "layers", 2, 1, 8), channels = width_setting(s, "channels", 64);
  const int l_max = int_setting(s, "l_max", 3, 1, L_LIMIT),
            hidden_l = int_setting(s, "hidden_l", 1, 0, MIN(2, l_max));
  const int interactions[] = {choice_setting(s, "first_interaction", INTERACTIONS),
                              choice_setting(s, "interaction", INTERACTIONS)};
  const mlp_shape radial = mlp_setting(s, "radial_hidden", WIDTHS(64, 64, 64), SILU, false);
  bessel_basis basis = bessel_setting(s, 8, 5, 0);
  basis.envelope_last = flag_setting(s, "envelope_last", false);
  if (has_setting(s, "agnesi"))
    basis.agnesi = fixed_list_setting(s, "agnesi", 3, NULL, 0, 100),
    basis.radii = element_setting(s, "radii", 1, 1e-3, 100);
  const knot_grid grid = grid_setting(g, s,
                                      (knot_grid){.intervals = intervals_setting(s),
                                                  .depends = basis.agnesi ? UNORDERED_PAIR : ANY_PAIR,
                                                  .in_root = basis.agnesi},
                                      layers * channels * (l_max + 1) * (hidden_l + 1));
  const irreps targets = natural_irreps(channels, l_max), hidden = natural_irreps(channels, hidden_l);

  features h = {0};
  for (int t = 0; t < layers; t++) {
    const bool is_last = t + 1 == layers, is_plain = interactions[t > 0] & PLAIN;
    features up = t ? features_new(g, ON_ATOMS, hidden)
                    : (features){natural_irreps(channels, 0),
                                 graph_element_parameter(g, LAYER("up"), 1, channels, 0, 1)};
    if (t)
      linear_into(g, LAYER("up"), h, up, false, 1);
    up.all = by(up.all, t ? ROW_NEIGHBOUR : ROW_NEIGHBOUR_ELEMENT);

    const distances at = distances_new(g, &grid);
    view waves = bessel(g, &at, &basis), R = mlp(g, LAYER("radial"), waves, radial), scale;
    R = tabulated(g, &at, product(g, R, envelope_after_network(g, &at, &basis, neighbour_gain(s))), true);
    const messages m = convolve(g, LAYER("radial"), &at, R, up, (filter){l_max, true}, targets);
    features A = features_new(g, ON_ATOMS, targets);
    mix_messages(g, LAYER("mix"), &m, A, is_plain, 2);
    if (interactions[t > 0] & DENSITY)
      scale = inverse_density(g, LAYER("density"), &at, waves, envelope_after_network(g, &at, &basis, 1));
    features B = contraction(g, s, t, reshaped(A.all, (l_max + 1) * (l_max + 1), channels),
                             interactions[t > 0] & DENSITY ? &scale : NULL, l_max, is_last ? 0 : hidden_l);

    features next =
        features_new(g, ON_ATOMS, is_last ? natural_irreps(width_setting(s, "hidden", 16), 0) : hidden);
    linear_into(g, LAYER("linear"), B, next, false, 2);
    if (!is_plain && t)
      linear_into(g, LAYER("skip"), h, next, true, 0.5);
    if (!is_plain && !t)
      add_into(g, graph_element_parameter(g, LAYER("skip"), 1, next.kinds.at[0].channels, 0, 0.5),
               block_of(next, 0));
    h = next;
    read_out(g, s, LAYER("readout"), is_last ? activated(g, h.all, SILU) : block_of(h, 0));
  }
}

const model_definition mace = {
    .info = {.name = "mace",
             .has_local_heat_flux = true,
             .takes_neighbours = true,
             /* They keep it smooth and bounded outside its data. Imported models have neither. */
             .training_settings = "{\"bound\": 10, \"radial_decay\": 1}"},
    .build = build,
};
