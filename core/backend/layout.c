#include "backend/layout.h"

static row_addressing addressing_of(const tensor *t, view v) {
  if (t->blocked)
    return ROWS_BLOCKED;
  if (v.map == ROW_FIRST || (t->on == ON_FIXED && t->rows == 1))
    return ROWS_UNIFORM;
  return v.map == ROW_SAME ? ROWS_DIRECT : ROWS_INDEXED;
}

kernel_layout layout_of(const graph *g, const step *s) {
  const op *o = &s->op;
  kernel_layout layout = {o->formula, loop_of(o), o->channels, o->in.n, o->in.n + o->out.n, {{0}}};
  for (int k = 0; k < layout.n_operands; k++) {
    view v = operand_view(o, k);
    const tensor *t = &g->tensors[v.tensor];
    operand_layout *at = &layout.at[k];
    *at = (operand_layout){addressing_of(t, v), row_stride(t), v.dim, t->blocked ? EDGE_BLOCK : v.channels,
                           v.channels > 1,      false,         false};
    if (k < o->in.n)
      continue;
    if (layout.loop == LOOP_CENTRES)
      at->rows = ROWS_DIRECT;
    at->add = !(s->overwrite >> (k - o->in.n) & 1);
    for (int other = 0; other < o->out.n; other++)
      at->aliased |= other != k - o->in.n && o->out.at[other].tensor == v.tensor;
  }
  return layout;
}
