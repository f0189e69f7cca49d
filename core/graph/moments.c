/* The heat flux needs, for each atom j, W[a][b] = Σ_i (r_i - r_j)[a] ∂U_i/∂r_j[b] (Langer et al. 2023).
 *
 * An adjoint at atom k is a sum over the energies U_i. Its moment weights each term by r_i - r_k. The reverse
 * pass is linear in its adjoints, so moments obey the same ops, from zero. Only where an adjoint crosses an
 * edge d does its moment change: by -d × the adjoint from centre to neighbour, and by +d the other way. */
#include "graph/graph.h"

typedef struct {
  graph *g;
  int axis, first_adjoint;
  view sums;   /* row `axis` of W */
  int *moment; /* by tensor; -1 while it is zero */
} sweep;

static bool is_adjoint(const sweep *s, view v) {
  return v.tensor >= s->first_adjoint;
}
static bool has_moment(const sweep *s, view v) {
  return is_adjoint(s, v) && s->moment[v.tensor] >= 0;
}

static view moment_of(sweep *s, view v) {
  tensor t = s->g->tensors[v.tensor];
  t.role = ROLE_NONE;
  if (s->moment[v.tensor] < 0)
    s->moment[v.tensor] = graph_add_tensor(s->g, t);
  v.tensor = s->moment[v.tensor];
  return v;
}

/* The op's own terms come first; `moments` then has each term's moment, or 0 if it holds no adjoint. */
static void carry_formula(sweep *s, const op *o) {
  graph *g = s->g;
  const formula *f = o->formula;
  op carried = *o;
  formula *m = formula_new(g->arena);
  int slot_of[MAX_OPERANDS];
  if (2 * MAX(o->in.n, o->out.n) + 1 > MAX_OPERANDS)
    fail(g->arena, MLIP_BAD_ARGUMENT, "a formula's moments have more than %d operands", MAX_OPERANDS);
  for (int k = 0; k < o->in.n; k++)
    if (has_moment(s, o->in.at[k]))
      carried.in.at[slot_of[k] = carried.in.n++] = moment_of(s, o->in.at[k]);
  if (o->on >= ON_EDGES)
    carried.in.at[carried.in.n++] = graph_role(g, o->on, ROLE_VECTOR, 3);
  const expr zero = constant(m, 0), d = o->on >= ON_EDGES ? load(m, carried.in.n - 1, s->axis) : zero;

  expr *copy = NEW(g->arena, expr, f->n_terms), *moments = NEW(g->arena, expr, f->n_terms);
  for (int k = 0; k < f->n_terms; k++) {
    const term t = f->terms[k];
    const expr a = copy[term_arity(t.kind) ? t.a : 0], b = copy[term_arity(t.kind) > 1 ? t.b : 0];
    moments[k] = zero;
    switch (t.kind) {
    case TERM_CONSTANT:
      copy[k] = constant(m, t.value);
      break;
    case TERM_LOAD:
      copy[k] = load(m, t.a, t.b);
      if (has_moment(s, o->in.at[t.a]))
        moments[k] = load(m, slot_of[t.a], t.b);
      if (is_adjoint(s, o->in.at[t.a]) && o->in.at[t.a].map == ROW_NEIGHBOUR)
        moments[k] = mul_add(m, d, copy[k], moments[k]);
      break;
    case TERM_ADD:
      copy[k] = add(m, a, b), moments[k] = add(m, moments[t.a], moments[t.b]);
      break;
    case TERM_SUB:
      copy[k] = sub(m, a, b), moments[k] = sub(m, moments[t.a], moments[t.b]);
      break;
    case TERM_MUL:
      copy[k] = mul(m, a, b), moments[k] = mul_add(m, a, moments[t.b], mul(m, moments[t.a], b));
      break;
    default:
      copy[k] = apply(m, t.kind, a);
    }
  }
  /* Of g = ∂E/∂d with the moment G, the neighbour gets G - d g, and the centre, in an output of its own, -G.
   */
  slot_set reached = 0, forces = 0;
  for (const result *r = f->results; r < f->results + f->n_results; r++) {
    const view to = o->out.at[r->slot];
    const bool is_force = g->tensors[to.tensor].role == ROLE_EDGE_FORCE;
    expr value = is_force || to.map == ROW_NEIGHBOUR ? sub(m, moments[r->value], mul(m, d, copy[r->value]))
                                                     : moments[r->value];
    store(m, r->slot, r->component, value);
    if (is_force)
      store(m, o->out.n + r->slot, r->component, times(m, -1, moments[r->value]));
    reached |= (slot_set)(value != zero) << r->slot;
    forces |= (slot_set)is_force << r->slot;
  }
  for (int k = 0; k < o->out.n; k++) {
    if (forces >> k & 1)
      carried.out.at[k] = by(s->sums, ROW_NEIGHBOUR), carried.out.at[o->out.n + k] = by(s->sums, ROW_CENTRE);
    else if (reached >> k & 1)
      carried.out.at[k] = moment_of(s, o->out.at[k]);
  }
  carried.formula = m;
  carried.out.n *= 2;
  if (reached)
    graph_add_op(g, op_restrict(g->arena, &carried, reached | forces | forces << o->out.n));
}

void graph_add_moments(graph *g, int first_reverse, int first_adjoint) {
  const int n_ops = g->n_ops, n_tensors = g->n_tensors;
  view sums = graph_tensor(g, ON_ATOMS, 9, 1);
  for (int axis = 0; axis < 3; axis++) {
    sweep s = {g, axis, first_adjoint, components(sums, 3 * axis, 3), NEW(g->arena, int, n_tensors)};
    for (int t = 0; t < n_tensors; t++)
      s.moment[t] = -1;
    for (int index = first_reverse; index < n_ops; index++) {
      op o = g->ops[index];
      if (o.kind == OP_TOTAL)
        fail(g->arena, MLIP_BAD_ARGUMENT,
             "a model that sums over the whole structure has no local heat flux");
      if (o.kind == OP_FORMULA)
        carry_formula(&s, &o);
      if (o.kind != OP_LINEAR || !has_moment(&s, o.in.at[0]))
        continue;
      o.in.at[0] = moment_of(&s, o.in.at[0]), o.out.at[0] = moment_of(&s, o.out.at[0]);
      graph_add_op(g, o);
    }
  }
  formula *f = formula_new(g->arena);
  for (int k = 0; k < 9; k++)
    store(f, 0, k, load(f, 0, k));
  graph_formula(g, f, VIEWS(sums), VIEWS(graph_role(g, ON_ATOMS, ROLE_MOMENTS, 9)));
}
