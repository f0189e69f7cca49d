/* Decides which tensors are kept from stage to stage and which are computed again, and so what each stage
 * runs. Tensors on edges are never kept. */
#include "graph/planner.h"

/* Sources and sinks exist only on the tile, while its stage runs. */
static bool may_be_kept_by_atom(const tensor *t) {
  return t->on == ON_ATOMS && (t->role == ROLE_NONE || is_copied(t->role));
}

/* What the ops do with one tensor. */
typedef struct {
  int first_stage; /* that of the first op that uses it */
  bool is_pinned;  /* a tile cannot compute it again */
} usage;

static void note_operand(planner *p, int op_index, int k, usage *usages) {
  const op *o = &p->ops[op_index];
  const view v = operand_view(o, k);
  const bool writes = k >= o->in.n;
  const tensor *t = tensor_of(p, v);
  placement *place = &p->plan->places[v.tensor];
  usage *use = &usages[v.tensor];
  if (place->kept == KEPT_NOWHERE) {
    place->kept = t->on == ON_FIXED ? KEPT_FIXED : KEPT_TILE;
    use->first_stage = p->home[op_index];
  }
  if (t->on == ON_FIXED && writes && o->on != ON_FIXED)
    place->kept = KEPT_SUMMED;
  if (!may_be_kept_by_atom(t))
    return;
  /* A global op runs on all atoms at once, and a stage on far edges has no other ops. */
  if (is_remote(v.map) || is_global(o) || o->on == ON_FAR_EDGES || is_copied(t->role))
    use->is_pinned = true;
  if (use->is_pinned || use->first_stage != p->home[op_index])
    place->kept = KEPT_ATOMS;
  if (is_remote(v.map) && writes)
    place->has_remote_writers = true;
  if (is_remote(v.map) && !writes)
    place->has_remote_readers = true;
}

static size_t kept_by_choice(const plan *p, const usage *usages) {
  size_t total = 0;
  for (int t = 0; t < p->graph->n_tensors; t++)
    if (p->places[t].kept == KEPT_ATOMS && !usages[t].is_pinned)
      total += p->graph->tensors[t].width;
  return total;
}

/* The widest tensor that is kept but need not be, or -1. */
static int widest_unpinned(const plan *p, const usage *usages) {
  const tensor *tensors = p->graph->tensors;
  int widest = -1;
  for (int t = 0; t < p->graph->n_tensors; t++) {
    if (p->places[t].kept != KEPT_ATOMS || usages[t].is_pinned)
      continue;
    if (widest < 0 || tensors[t].width > tensors[widest].width)
      widest = t;
  }
  return widest;
}

/* Pinned tensors do not count, since wide ones would crowd out the narrow ones that save whole layers. */
void place_tensors(planner *p, size_t budget) {
  p->plan->places = NEW(p->arena, placement, p->graph->n_tensors);
  usage *usages = NEW(p->arena, usage, p->graph->n_tensors);
  for (int index = 0; index < p->n_ops; index++)
    for (int k = 0; k < p->ops[index].in.n + p->ops[index].out.n; k++)
      note_operand(p, index, k, usages);
  while (kept_by_choice(p->plan, usages) > budget) {
    const int widest = widest_unpinned(p->plan, usages);
    if (widest < 0)
      break;
    p->plan->places[widest].kept = KEPT_TILE;
  }
}

/* Whether a tensor is computed in each stage that reads it. The others are computed once. */
static bool is_computed_on_demand(const planner *p, view v) {
  return lies_in_scratch(p->plan->places[v.tensor].kept) && !is_sink(tensor_of(p, v)->role);
}

/* Finds, last one first, the ops whose home is stage s and those that make the tile tensors that they read.
 * Returns their number. */
static int find_ops_of_stage(planner *p, int s, op *found) {
  bool *is_read = NEW(p->arena, bool, p->graph->n_tensors);
  int n_found = 0;
  for (int index = p->n_ops - 1; index >= 0; index--) {
    const op *o = &p->ops[index];
    slot_set outputs = 0;
    for (int k = 0; k < o->out.n; k++) {
      const view v = o->out.at[k];
      if (is_computed_on_demand(p, v) ? is_read[v.tensor] : p->home[index] == s)
        outputs |= slot_bit(k);
    }
    if (!outputs)
      continue;
    found[n_found] = outputs == first_slots(o->out.n) ? *o : op_restrict(p->arena, o, outputs);
    mark_inputs(&found[n_found], is_read);
    n_found++;
  }
  return n_found;
}

void collect_steps(planner *p) {
  op *found = NEW(p->arena, op, p->n_ops);
  for (int s = 0; s < p->plan->n_stages; s++) {
    stage *st = &p->plan->stages[s];
    const int n_found = find_ops_of_stage(p, s, found);
    st->steps = NEW(p->arena, step, n_found);
    for (int k = n_found - 1; k >= 0; k--)
      if (is_global(&found[k]))
        st->steps[st->n_steps++].op = found[k];
    for (int k = n_found - 1; k >= 0; k--)
      if (!is_global(&found[k]))
        st->steps[st->n_steps++].op = found[k];
  }
}
