/* The read-outs of charges: a model's own, or those that flow, which any model can be given. */
#include "layers/flow.h"
#include "models/model.h"

#include <math.h>

void read_out_charges(graph *g, settings *s, view q) {
  formula *f = formula_new(g->arena);
  const expr first = load(f, 0, 0);
  store(f, 0, 0, q.dim > 1 ? add(f, first, load(f, 0, 1)) : first);
  const view total = computed(g, f, VIEWS(q), 1);
  give_charges(g, (atom_charges){.whole = total, .carried = total});
  add_coulomb(g, s, total);
}

static bool has_flow(const graph *g, settings *s) {
  return !g->has_charges && optional_flag(s, "partial_charges");
}

/* The weights of these read-outs start at zero, so that a potential can gain charges in fine-tuning. */
void read_out_drives(graph *g, settings *s, const char *name, view x) {
  if (!has_flow(g, s))
    return;
  if (!g->flow_drives.dim)
    g->flow_drives = graph_tensor(g, ON_ATOMS, 1, FLOW_DRIVES);
  dense_into(g, NAMED(g, "%s_charge", name), x, g->flow_drives, 0);
}

void read_out_dipoles(graph *g, settings *s, const char *name, view vectors, view x) {
  if (!has_flow(g, s))
    return;
  if (!g->flow_dipoles.dim)
    g->flow_dipoles = graph_tensor(g, ON_ATOMS, 3, 1);
  const view weights = graph_like(g, x, 1, vectors.channels);
  dense_into(g, NAMED(g, "%s_dipole", name), x, weights, 0);
  enum { VECTORS, WEIGHTS };
  formula *f = formula_new(g->arena);
  const expr weight = load(f, WEIGHTS, 0);
  for (int m = 0; m < 3; m++) /* the harmonics run y, z, x */
    store(f, 0, (m + 1) % 3, mul(f, weight, load(f, VECTORS, m)));
  graph_formula(g, f, VIEWS(vectors, weights), VIEWS(g->flow_dipoles));
}

void read_out_feature_dipoles(graph *g, settings *s, const char *name, features h, int parity) {
  const int vectors = find_irrep(&h.kinds, 1, parity);
  const int scalars = find_irrep(&h.kinds, 0, EVEN);
  if (vectors >= 0 && scalars >= 0)
    read_out_dipoles(g, s, name, block_of(h, vectors), block_of(h, scalars));
}

void add_flowing_charges(graph *g, settings *s) {
  if (!has_flow(g, s))
    return;
  add_into(g, graph_element_parameter(g, "charge_shift", 1, FLOW_DRIVES, 0, 0), g->flow_drives);
  const double *formal =
      has_setting(s, "formal_charges") ? element_setting(s, "formal_charges", 0, -8, 8) : NULL;
  const int steps = int_setting(s, "flow_steps", 6, 1, 12);
  const atom_charges q = charges_by_flow(g, g->flow_drives, g->flow_dipoles, formal, steps);
  give_charges(g, q);
  const double permittivity = real_setting(s, "permittivity", 1, 1, 1e3); /* the electrons' own, ε∞ */
  add_coulomb(g, s, product(g, q.whole, one_number(g, 1 / sqrt(permittivity))));
  g->has_charges = true;
  g->has_flow = true;
  g->sees_charge |= formal != NULL; /* an ion more or less is what formal charges are for */
}
