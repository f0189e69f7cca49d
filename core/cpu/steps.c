#include "cpu/engine.h"

#include <string.h>

static void run_on_tile(const engine *e, worker *w, const stage *st, const step *s,
                        const compiled_formula *f) {
  if (s->op.reach > 0 && w->tile.shortest >= s->op.reach * s->op.reach)
    return;
  kernel_call call;
  bind_formula(&w->tile.on, st, s, &call);
  run_formula(&e->code, f, &call, w->workspace);
}

static void run_index(const tile *on, const stage *st, const op *o) {
  const real *restrict position = tensor_base(on, st, o->in.at[0].tensor), limit = (real)o->limit;
  const real *restrict first = o->in.n > 1 ? tensor_base(on, st, o->in.at[1].tensor) : NULL;
  int *restrict index = (void *)tensor_base(on, st, o->out.at[0].tensor), n = op_rows(on, o);
#pragma omp simd
  for (int k = 0; k < n; k++)
    index[k] = index_of(position[k], limit);
  for (int k = 0; k < n && first; k++)
    index[k] += (int)first[k];
}

void run_steps(const engine *e, worker *w, int stage_index) {
  const stage *st = &e->plan->stages[stage_index];
  const tile *on = &w->tile.on;
  for (int index = 0; index < st->n_steps; index++) {
    const step *s = &st->steps[index];
    if (s->op.kind == OP_TOTAL)
      continue;
    for (int k = 0; k < s->op.out.n; k++) {
      int t = s->op.out.at[k].tensor;
      if (s->clear >> k & 1)
        memset(tensor_base(on, st, t), 0, tensor_size(on, t) * sizeof(real));
    }
    const compiled_step *compiled = &e->steps[stage_index][index];
    if (s->op.kind == OP_LINEAR && s->op.on == ON_FIXED)
      pack_weights(e->graph, &s->op, &compiled->product, tensor_base(on, st, s->op.in.at[1].tensor));
    if (s->op.kind == OP_FORMULA)
      run_on_tile(e, w, st, s, &compiled->formula);
    else if (s->op.kind == OP_INDEX)
      run_index(on, st, &s->op);
    else
      run_product(on, st, s, &compiled->product, w->workspace);
  }
}

static void note_overlap(worker *w) {
  const part *q = w->tile.part;
  for (int i = w->tile.first; i < w->tile.first + w->tile.on.n_atoms && w->culprits[0] < 0; i++)
    for (const int *site = q->near + q->list_start[i], *end = site + q->n_near[i]; site < end; site++) {
      if (square_distance(q->positions[i], q->positions[*site]) >= SAME_SPOT * SAME_SPOT)
        continue;
      w->culprits[0] = q->sites[i].source;
      w->culprits[1] = q->sites[*site].source;
    }
}

void run_tile(const engine *e, worker *w, int stage_index, int tile_index) {
  const stage *st = &e->plan->stages[stage_index];
  cpu_tile *t = &w->tile;
  t->first = t->part->tile_start[tile_index];
  t->on.n_atoms = t->part->tile_start[tile_index + 1] - t->first;
  int first_row = t->on.first_row = t->part->first_row + t->first;
  t->structure = e->structure + first_row;
  if (stage_index == 1)
    e->simd->find_edges(t, e->graph->cutoff);
  t->is_far = st->edges == ON_FAR_EDGES;
  int n_edges = 0;
  for (int i = t->first; i < t->first + t->on.n_atoms; i++)
    n_edges += count_edges(t, i);
  t->on.scratch_rows[st->edges] = ROUND_UP(n_edges + 1, EDGE_BLOCK);
  real *with_role[N_ROLES];
  for (int r = 0; r < N_ROLES; r++)
    with_role[r] = role_base(&t->on, st, r);

  t->vectors = with_role[ROLE_VECTOR];
  e->simd->load_edges(t, e->graph->n_elements);
  if (t->shortest < SAME_SPOT * SAME_SPOT)
    note_overlap(w);
  for (int i = 0; i < t->on.n_atoms; i++) {
    if (with_role[ROLE_ONE])
      with_role[ROLE_ONE][i] = 1;
    if (with_role[ROLE_ENERGY_SLOPE])
      with_role[ROLE_ENERGY_SLOPE][i] = e->slopes->energy ? (real)e->slopes->energy[t->structure[i]] : 0;
  }
  if (with_role[ROLE_FORCE_SLOPE])
    e->simd->load_slopes(t, (const double (*)[4])e->force, e->slopes->virial, with_role[ROLE_FORCE_SLOPE]);

  run_steps(e, w, stage_index);

  for (int i = 0; i < t->on.n_atoms && with_role[ROLE_ENERGY]; i++)
    e->force[first_row + i][3] += with_role[ROLE_ENERGY][i];
  tally sums = {e->force, e->wants_atom_virials ? e->atom_virial : NULL, e->wants_virial ? w->virial : NULL};
  if (with_role[ROLE_EDGE_FORCE])
    e->simd->add_forces(t, with_role[ROLE_EDGE_FORCE], &sums);
}
