/* How a formula's operands lie in memory: all that a kernel is specialised on. */
#pragma once
#include "backend/edges.h"
#include "graph/plan.h"

typedef enum {
  ROWS_UNIFORM, /* one row serves all */
  ROWS_DIRECT,  /* base + row × stride */
  ROWS_INDEXED, /* base + index[row] × stride */
  ROWS_BLOCKED  /* see tensor.blocked */
} row_addressing;

typedef struct {
  row_addressing rows;
  int stride, dim, spacing; /* between rows; components, and the distance between them */
  bool per_channel;         /* else one value a row, which is broadcast or summed over channels */
  bool add;                 /* an output that is added to rather than stored */
  bool aliased;             /* an output that may have values in common with another */
} operand_layout;

/* In LOOP_CENTRES the row of an output is the centre. */
typedef struct {
  const formula *formula;
  loop_order loop;
  int channels, n_in, n_operands;
  operand_layout at[2 * MAX_OPERANDS]; /* inputs, then outputs */
} kernel_layout;

kernel_layout layout_of(const graph *g, const step *s);
