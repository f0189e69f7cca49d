/* Finds the tensors and the operands of a step, on one tile. */
#include "backend/binding.h"

static void upload_constant(arena *a, const tensor *t, const algebra *device, engine *e, real *to) {
  const size_t size = (size_t)t->rows * t->width;
  arena *temporary = arena_temporary(a);
  real *values = NEW(temporary, real, size);
  for (size_t k = 0; k < size; k++)
    values[k] = (real)t->values[k];
  device->copy(e, to, values, size * sizeof(real));
  arena_free(temporary);
}

real **fixed_tensors(arena *a, const plan *p, const algebra *device, engine *e, real *weights) {
  real **data = NEW(a, real *, p->graph->n_tensors);
  for (int t = 0; t < p->graph->n_tensors; t++) {
    const tensor *about = &p->graph->tensors[t];
    if (p->places[t].kept != KEPT_FIXED || about->role == ROLE_GRADIENT)
      continue;
    if (about->role == ROLE_PARAMETER)
      data[t] = weights + p->places[t].offset;
    else
      data[t] = device->allocate(e, (size_t)about->rows * about->width * sizeof(real));
    if (about->role == ROLE_CONSTANT)
      upload_constant(a, about, device, e, data[t]);
  }
  return data;
}

real *tensor_base(const tile *on, const stage *st, int t) {
  const tensor *about = &on->plan->graph->tensors[t];
  const placement *place = &on->plan->places[t];
  switch (place->kept) {
  case KEPT_SUMMED:
    return on->sums + place->offset;
  case KEPT_FIXED:
    return about->role == ROLE_GRADIENT ? on->sums + place->offset : on->data[t];
  case KEPT_ATOMS:
    return on->data[t] + (size_t)on->first_row * row_stride(about);
  case KEPT_TILE:
  case KEPT_NOWHERE: /* the edge vectors are there even if no op uses them */
    return on->scratch[about->on] + (size_t)st->column[t] * on->scratch_rows[about->on];
  }
  abort();
}

real *role_base(const tile *on, const stage *st, role r) {
  return st->with_role[r] < 0 ? NULL : tensor_base(on, st, st->with_role[r]);
}

static int rows_of(const tile *on, domain rows, int fixed_rows) {
  switch (rows) {
  case ON_FIXED:
    return fixed_rows;
  case ON_ATOMS:
    return on->n_atoms;
  case ON_EDGES:
  case ON_FAR_EDGES:
    return on->n_edges;
  case N_DOMAINS:
    break;
  }
  abort();
}

size_t tensor_size(const tile *on, int t) {
  const tensor *about = &on->plan->graph->tensors[t];
  const size_t rows = rows_of(on, about->on, about->rows);
  return (about->blocked ? ROUND_UP(rows, EDGE_BLOCK) : rows) * row_stride(about);
}

/* An op on fixed rows has as many as any operand that has one row for each of them. */
static int fixed_rows_of(const graph *g, const op *o) {
  for (int k = 0; k < o->in.n + o->out.n; k++) {
    const view v = operand_view(o, k);
    if (v.map == ROW_SAME)
      return g->tensors[v.tensor].rows;
    if (v.map == ROW_LOOKUP)
      return g->tensors[v.lookup].rows;
  }
  return 1;
}

int op_rows(const tile *on, const op *o) {
  return rows_of(on, o->on, o->on == ON_FIXED ? fixed_rows_of(on->plan->graph, o) : 0);
}

const int *mapped_rows(const tile *on, const stage *st, view v, bool writes) {
  switch (v.map) {
  case ROW_SAME:
  case ROW_FIRST:
    break;
  case ROW_ELEMENT:
    return on->element;
  case ROW_CENTRE:
    return on->centre;
  case ROW_NEIGHBOUR:
    return writes ? on->sum_row : on->neighbour_row;
  case ROW_NEIGHBOUR_ELEMENT:
    return on->neighbour_element;
  case ROW_PAIR:
    return on->pair;
  case ROW_LOOKUP:
    return (const void *)tensor_base(on, st, v.lookup);
  }
  return NULL;
}

/* A remote row counts from the first of all rows, not of the tile's. */
static operand operand_of(const tile *on, const stage *st, view v, bool writes) {
  real *start = is_remote(v.map) ? on->data[v.tensor] : tensor_base(on, st, v.tensor);
  const int column_spacing = on->plan->graph->tensors[v.tensor].blocked ? EDGE_BLOCK : 1;
  return (operand){.base = start + v.column * column_spacing, .index = mapped_rows(on, st, v, writes)};
}

void bind_formula(const tile *on, const stage *st, const step *s, kernel_call *call) {
  const op *o = &s->op;
  call->rows = op_rows(on, o);
  call->n_centres = on->n_atoms;
  call->first_edge = on->first_edge;
  for (int k = 0; k < o->in.n + o->out.n; k++)
    call->at[k] = operand_of(on, st, operand_view(o, k), k >= o->in.n);
}
