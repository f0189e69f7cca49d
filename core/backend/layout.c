/* Works out how the operands of a formula's step lie. */
#include "backend/layout.h"

static row_addressing addressing_of(const tensor *t, view v) {
  if (t->blocked)
    return ROWS_BLOCKED;
  if (t->on == ON_FIXED && t->rows == 1)
    return ROWS_UNIFORM;
  switch (v.map) {
  case ROW_FIRST:
    return ROWS_UNIFORM;
  case ROW_SAME:
    return ROWS_DIRECT;
  case ROW_ELEMENT:
  case ROW_CENTRE:
  case ROW_NEIGHBOUR:
  case ROW_NEIGHBOUR_ELEMENT:
  case ROW_PAIR:
  case ROW_LOOKUP:
    return ROWS_INDEXED;
  }
  abort();
}

static operand_layout layout_of_view(const graph *g, view v) {
  const tensor *t = &g->tensors[v.tensor];
  return (operand_layout){.rows = addressing_of(t, v),
                          .stride = row_stride(t),
                          .dim = v.dim,
                          .spacing = t->blocked ? EDGE_BLOCK : v.channels,
                          .per_channel = v.channels > 1};
}

kernel_layout layout_of(const graph *g, const step *s) {
  const op *o = &s->op;
  kernel_layout layout = {.formula = o->formula,
                          .loop = loop_of(o),
                          .channels = o->channels,
                          .n_in = o->in.n,
                          .n_operands = o->in.n + o->out.n};
  for (int k = 0; k < layout.n_operands; k++)
    layout.at[k] = layout_of_view(g, operand_view(o, k));
  for (int slot = 0; slot < o->out.n; slot++) {
    operand_layout *output = &layout.at[o->in.n + slot];
    if (layout.loop == LOOP_CENTRES)
      output->rows = ROWS_DIRECT;
    output->add = !has_slot(s->overwrite, slot);
    output->aliased = is_aliased(o, slot);
  }
  return layout;
}
