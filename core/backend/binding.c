#include "backend/binding.h"

real **fixed_tensors(arena *a, const plan *p, const algebra *device, engine *e, real *weights) {
  real **data = NEW(a, real *, p->graph->n_tensors), *values = NULL;
  for (int t = 0; t < p->graph->n_tensors; t++) {
    const tensor *about = &p->graph->tensors[t];
    if (p->places[t].kept != KEPT_FIXED || about->role == ROLE_GRADIENT)
      continue;
    size_t size = (size_t)about->rows * about->width;
    data[t] = about->role == ROLE_PARAMETER ? weights + p->places[t].offset
                                            : device->allocate(e, size * sizeof(real));
    if (about->role != ROLE_CONSTANT)
      continue;
    RESERVE(a, values, size);
    for (size_t k = 0; k < size; k++)
      values[k] = (real)about->values[k];
    device->copy(e, data[t], values, size * sizeof(real));
  }
  return data;
}

real *tensor_base(const tile *on, const stage *st, int t) {
  const tensor *about = &on->plan->graph->tensors[t];
  const placement *place = &on->plan->places[t];
  if (place->kept == KEPT_SUMMED || about->role == ROLE_GRADIENT)
    return on->sums + place->offset;
  if (place->kept == KEPT_FIXED)
    return on->data[t];
  if (place->kept == KEPT_ATOMS)
    return on->data[t] + (size_t)on->first_row * row_stride(about);
  return on->scratch[about->on] + (size_t)st->column[t] * on->scratch_rows[about->on];
}

real *role_base(const tile *on, const stage *st, role r) {
  return st->with_role[r] < 0 ? NULL : tensor_base(on, st, st->with_role[r]);
}

static int rows_of(const tile *on, const tensor *t) {
  return t->on == ON_FIXED ? t->rows : t->on == ON_ATOMS ? on->n_atoms : on->n_edges;
}

size_t tensor_size(const tile *on, int t) {
  const tensor *about = &on->plan->graph->tensors[t];
  return (size_t)(about->blocked ? ROUND_UP(on->n_edges, EDGE_BLOCK) : rows_of(on, about)) *
         row_stride(about);
}

int op_rows(const tile *on, const op *o) {
  if (o->on != ON_FIXED)
    return o->on == ON_ATOMS ? on->n_atoms : on->n_edges;
  for (int k = 0; k < o->in.n + o->out.n; k++) {
    view v = operand_view(o, k);
    if (v.map == ROW_SAME)
      return on->plan->graph->tensors[v.tensor].rows;
    if (v.map == ROW_LOOKUP)
      return on->plan->graph->tensors[v.lookup].rows;
  }
  return 1;
}

static operand operand_of(const tile *on, const stage *st, view v, bool writes) {
  const tensor *t = &on->plan->graph->tensors[v.tensor];
  operand o = {v.map == ROW_NEIGHBOUR ? on->data[v.tensor] : tensor_base(on, st, v.tensor), NULL};
  o.base += t->blocked ? v.column * EDGE_BLOCK : v.column;
  switch (v.map) {
  case ROW_SAME:
  case ROW_FIRST:
    break;
  case ROW_ELEMENT:
    o.index = on->element;
    break;
  case ROW_CENTRE:
    o.index = on->centre;
    break;
  case ROW_NEIGHBOUR:
    o.index = writes ? on->sum_row : on->neighbour_row;
    break;
  case ROW_NEIGHBOUR_ELEMENT:
    o.index = on->neighbour_element;
    break;
  case ROW_PAIR:
    o.index = on->pair;
    break;
  case ROW_LOOKUP:
    o.index = (const void *)tensor_base(on, st, v.lookup);
    break;
  }
  return o;
}

void bind_formula(const tile *on, const stage *st, const step *s, kernel_call *call) {
  const op *o = &s->op;
  call->rows = op_rows(on, o);
  call->n_centres = on->n_atoms;
  call->first_edge = on->first_edge;
  for (int k = 0; k < o->in.n + o->out.n; k++)
    call->at[k] = operand_of(on, st, operand_view(o, k), k >= o->in.n);
}
