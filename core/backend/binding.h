/* From a plan to addresses: where a step's operands lie, for one tile, in any device's memory. */
#pragma once
#include "backend/algebra.h"
#include "backend/layout.h"

/* Where a view lies. Its operand_layout says how to find a row. */
typedef struct {
  real *base;
  const int *index; /* for ROWS_INDEXED */
} operand;

/* The arguments of a formula's kernel. */
typedef struct {
  int rows;
  int n_centres;         /* for LOOP_CENTRES: */
  const int *first_edge; /* centre i has the rows [first_edge[i], first_edge[i + 1]) */
  operand at[2 * MAX_OPERANDS];
} kernel_call;

static inline real *row_of(const operand_layout *layout, operand o, int row) {
  switch (layout->rows) {
  case ROWS_UNIFORM:
    return o.base;
  case ROWS_DIRECT:
    return o.base + (ptrdiff_t)row * layout->stride;
  case ROWS_INDEXED:
    return o.base + (ptrdiff_t)o.index[row] * layout->stride;
  case ROWS_BLOCKED:
    return o.base + blocked_offset(row, layout->stride);
  }
  abort();
}

/* A tile: some centres and all their edges. */
typedef struct {
  const plan *plan;
  real **data; /* by tensor of KEPT_FIXED or KEPT_ATOMS */
  real *sums;  /* the gradient, then the other tensors of KEPT_SUMMED */
  /* For KEPT_TILE. A tensor starts at stage.column × scratch_rows, and is contiguous. */
  real *scratch[N_DOMAINS];
  int scratch_rows[N_DOMAINS];

  int first_row, n_atoms, n_edges; /* the first is that of its first atom, among all rows */
  const int *first_edge;           /* by atom, and then the end */
  const int *element;              /* by atom */
  /* By edge. A neighbour is read from one row and added to in another, which may be the same. */
  int *centre, *neighbour_row, *sum_row, *neighbour_element, *pair;
} tile;

/* Returns tile.data, with the tensors of KEPT_FIXED in place: parameters within `weights`, the others new. */
real **fixed_tensors(arena *a, const plan *p, const algebra *device, engine *e, real *weights);

/* Where a tensor starts, for this tile. */
real *tensor_base(const tile *on, const stage *st, int t);
real *role_base(const tile *on, const stage *st, role r); /* NULL if the stage does not use it */
/* How many values a tensor has on this tile. */
size_t tensor_size(const tile *on, int t);
int op_rows(const tile *on, const op *o);
/* For each row of an op, the row of the view's tensor; NULL where no table is needed for that. */
const int *mapped_rows(const tile *on, const stage *st, view v, bool writes);
void bind_formula(const tile *on, const stage *st, const step *s, kernel_call *call);

/* The operands of OP_LINEAR and OP_OUTER: y[m] = x[m] · w, or w = Σ_m x[m]ᵀ · y[m]. */
typedef struct {
  view x, w, y;
} factors;

static inline factors factors_of(const op *o) {
  if (o->kind == OP_OUTER)
    return (factors){.x = o->in.at[0], .y = o->in.at[1], .w = o->out.at[0]};
  return (factors){.x = o->in.at[0], .w = o->in.at[1], .y = o->out.at[0]};
}

/* Tables and other products of weights are small, and differences of their rows are forces. */
static inline mlip_precision product_precision(const op *o, mlip_precision asked) {
  return o->on == ON_FIXED ? MLIP_FULL : asked;
}
