#include "graph/memory.h"

#include <string.h>

/* First fit: tile tensors whose lives do not overlap share memory, which keeps a tile in cache. */
void lay_out_scratch(arena *a, plan *p, stage *st) {
  const graph *g = p->graph;
  int n = g->n_tensors, *born = NEW(a, int, n), *dies = NEW(a, int, n);
  bool *touched = NEW(a, bool, n);
  st->column = NEW(a, int, n);
  st->uses = NEW(a, bool, n);
  for (int t = 0; t < n; t++)
    st->column[t] = born[t] = -1;
  for (int r = 0; r < N_ROLES; r++)
    st->with_role[r] = -1;
  for (int k = 0; k < st->n_steps; k++) {
    const op *o = &st->steps[k].op;
    memset(touched, 0, n);
    mark_inputs(o, touched);
    for (int slot = 0; slot < o->out.n; slot++)
      touched[o->out.at[slot].tensor] = true;
    for (int t = 0; t < n; t++) {
      st->uses[t] |= touched[t];
      if (!touched[t] || p->places[t].kept == KEPT_FIXED || p->places[t].kept == KEPT_SUMMED ||
          p->places[t].kept == KEPT_ATOMS)
        continue;
      role r = g->tensors[t].role;
      if (born[t] < 0)
        born[t] = r ? 0 : k;
      dies[t] = r ? st->n_steps : k;
      if (r)
        st->with_role[r] = t;
    }
  }
  /* Forces and virials need the edge vectors, whether the ops do or not. */
  int vector = st->with_role[ROLE_VECTOR] = find_role(g, st->edges, ROLE_VECTOR);
  born[vector] = 0, dies[vector] = st->n_steps;

  for (int k = 0; k <= st->n_steps; k++)
    for (int t = 0; t < n; t++) {
      if (born[t] != k)
        continue;
      const tensor *new = &g->tensors[t];
      int column = 0;
      for (int u = 0; u < n; u++) {
        if (st->column[u] < 0 || dies[u] < k || g->tensors[u].on != new->on)
          continue;
        int end = st->column[u] + row_stride(&g->tensors[u]);
        if (column < end && st->column[u] < column + row_stride(new))
          column = end, u = -1;
      }
      st->column[t] = column;
      int *columns = &p->scratch_columns[new->on];
      *columns = MAX(*columns, column + row_stride(new));
    }
}

static size_t slots_of(const tensor *t) {
  return ROUND_UP((size_t)t->rows * t->width, 16);
}

static bool meet_in_a_stage(const plan *p, int t, int u) {
  for (const stage *st = p->stages; st < p->stages + p->n_stages; st++)
    if (st->uses[t] && st->uses[u])
      return true;
  return false;
}

/* First fit again. Returns the size. */
static size_t lay_out_role(plan *p, role r, bool shares) {
  const tensor *tensors = p->graph->tensors;
  size_t size = shares ? 0 : p->graph->n_weights + p->graph->n_table_values;
  for (int t = 0; t < p->graph->n_tensors; t++) {
    if (tensors[t].role != r)
      continue;
    size_t *offset = &p->places[t].offset;
    *offset = shares ? 0 : tensors[t].offset;
    for (int u = 0; u < t && shares; u++) {
      size_t start = p->places[u].offset, end = start + slots_of(&tensors[u]);
      if (tensors[u].role == r && *offset < end && start < *offset + slots_of(&tensors[t]) &&
          meet_in_a_stage(p, t, u))
        *offset = end, u = -1;
    }
    if (shares)
      size = MAX(size, *offset + slots_of(&tensors[t]));
  }
  return size;
}

void lay_out_fixed(plan *p) {
  const graph *g = p->graph;
  p->n_weight_slots = lay_out_role(p, ROLE_PARAMETER, p->shares_weights);
  if (find_role(g, ON_FIXED, ROLE_GRADIENT) >= 0)
    p->n_gradient_slots = lay_out_role(p, ROLE_GRADIENT, p->shares_gradients);
  p->n_sums = ROUND_UP(p->n_gradient_slots, 16);
  for (int t = 0; t < g->n_tensors; t++) {
    if (g->tensors[t].role == ROLE_GRADIENT || p->places[t].kept != KEPT_SUMMED)
      continue;
    p->places[t].offset = p->n_sums;
    p->n_sums += slots_of(&g->tensors[t]);
  }
}
