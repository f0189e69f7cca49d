/* Reverse-mode differentiation, graph to graph. The adjoint of each op is made of the same ops, so one pass
 * gives the forces and a second pass, over both, gives the gradient of a loss on them. */
#include "graph/graph.h"

typedef struct {
  graph *g;
  bool *varies; /* by tensor: depends on what we differentiate by */
  int *adjoint; /* by tensor; -1 while absent */
} sweep;

static int twin(graph *g, int original, role r) {
  tensor t = g->tensors[original];
  t.role = r;
  return graph_add_tensor(g, t);
}

static view adjoint_of(sweep *s, view v) {
  if (s->adjoint[v.tensor] < 0) {
    role r = s->g->tensors[v.tensor].role;
    s->adjoint[v.tensor] = twin(s->g, v.tensor,
                                r == ROLE_PARAMETER ? ROLE_GRADIENT
                                : r == ROLE_VECTOR  ? ROLE_EDGE_FORCE
                                                    : ROLE_NONE);
  }
  v.tensor = s->adjoint[v.tensor];
  return v;
}

/* Kernels may overwrite their outputs, so every component must be stored. */
static void store_missing_as_zero(formula *f, int slot, int dim) {
  for (int m = 0; m < dim; m++) {
    bool stored = false;
    for (int r = 0; r < f->n_results; r++)
      stored |= f->results[r].slot == slot && f->results[r].component == m;
    if (!stored)
      store(f, slot, m, constant(f, 0));
  }
}

static void reverse_formula(sweep *s, const op *o, slot_set seeded, slot_set wanted) {
  arena *a = s->g->arena;
  if (o->in.n + o->out.n > MAX_OPERANDS)
    fail(a, MLIP_BAD_ARGUMENT, "a formula's derivative has more than %d operands", MAX_OPERANDS);
  formula *f = formula_adjoint(a, o->formula, o->in.n, seeded, wanted);
  slot_set reached = 0;
  for (int r = 0; r < f->n_results; r++)
    reached |= 1u << f->results[r].slot;
  if (!reached)
    return;

  op back = *o;
  back.formula = f;
  back.in.n += o->out.n;
  back.out.n = o->in.n;
  for (int k = 0; k < o->out.n; k++)
    if (seeded >> k & 1)
      back.in.at[o->in.n + k] = adjoint_of(s, o->out.at[k]);
  for (int k = 0; k < o->in.n; k++)
    if (reached >> k & 1) {
      back.out.at[k] = adjoint_of(s, o->in.at[k]);
      store_missing_as_zero(f, k, o->in.at[k].dim);
    }
  graph_add_op(s->g, op_restrict(a, &back, reached));
}

/* For y = x W: x̄ = ȳ Wᵀ and W̄ = xᵀ ȳ. A total is its own adjoint. */
static void reverse_linear(sweep *s, const op *o, slot_set wanted) {
  view x = o->in.at[0], slope = adjoint_of(s, o->out.at[0]);
  if (wanted & 1) {
    op back = *o;
    back.in.at[0] = slope;
    back.out.at[0] = adjoint_of(s, x);
    back.transposed = !o->transposed;
    graph_add_op(s->g, back);
  }
  if (wanted & 2) {
    view weights = adjoint_of(s, o->in.at[1]);
    views factors = o->transposed ? VIEWS(slope, x) : VIEWS(x, slope);
    graph_add_op(s->g, (op){.kind = OP_OUTER, .on = o->on, .in = factors, .out = VIEWS(weights)});
  }
}

static slot_set varying_inputs(const sweep *s, const op *o) {
  slot_set set = 0;
  for (int k = 0; k < o->in.n && o->kind != OP_INDEX; k++)
    set |= (slot_set)s->varies[o->in.at[k].tensor] << k;
  return set;
}

/* Appends the derivatives by all tensors of role `by_role`. seeds[r] is the role of the adjoint of sink r. */
static void differentiate(graph *g, role by_role, const role seeds[N_ROLES]) {
  int n_tensors = g->n_tensors, n_ops = g->n_ops;
  sweep s = {g, NEW(g->arena, bool, n_tensors), NEW(g->arena, int, n_tensors)};
  for (int t = 0; t < n_tensors; t++) {
    role r = g->tensors[t].role;
    s.varies[t] = r == by_role;
    s.adjoint[t] = seeds[r] ? twin(g, t, seeds[r]) : -1;
  }
  for (const op *o = g->ops; o < g->ops + n_ops; o++)
    for (int k = 0; k < o->out.n; k++)
      s.varies[o->out.at[k].tensor] |= varying_inputs(&s, o) != 0;

  for (int index = n_ops - 1; index >= 0; index--) {
    const op o = g->ops[index]; /* a copy: the array grows */
    slot_set seeded = 0, wanted = varying_inputs(&s, &o);
    for (int k = 0; k < o.out.n; k++)
      seeded |= (slot_set)(s.adjoint[o.out.at[k].tensor] >= 0) << k;
    if (!seeded || !wanted)
      continue;
    if (o.kind == OP_FORMULA)
      reverse_formula(&s, &o, seeded, wanted);
    else
      reverse_linear(&s, &o, wanted);
  }
}

graph *graph_derive(arena *a, const graph *model, const mlip_options *options) {
  graph *g = graph_copy(a, model);
  int overlap = find_role(g, ON_ATOMS, ROLE_OVERLAP);
  if (overlap >= 0 && !options->overlaps)
    g->tensors[overlap].role = ROLE_NONE;
  if (!options->no_forces)
    differentiate(g, ROLE_VECTOR, (role[N_ROLES]){[ROLE_ENERGY] = ROLE_ONE});
  if (options->moments)
    graph_add_moments(g, model->n_ops, model->n_tensors);
  if (options->training)
    differentiate(g, ROLE_PARAMETER,
                  (role[N_ROLES]){[ROLE_ENERGY] = ROLE_ENERGY_SLOPE,
                                  [ROLE_EDGE_FORCE] = ROLE_FORCE_SLOPE,
                                  [ROLE_CHARGE] = ROLE_CHARGE_SLOPE});
  return g;
}
