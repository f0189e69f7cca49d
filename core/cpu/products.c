#include "cpu/products.h"

#include "backend/rounding.h"

#include <string.h>

size_t compile_product(const graph *g, const step *s, mlip_precision precision, compiled_product *p) {
  const factors f = factors_of(&s->op);
  *p = (compiled_product){.precision = product_precision(&s->op, precision)};
  p->gathers = f.w.map == ROW_ELEMENT || p->precision != MLIP_FULL;
  p->shape = (gemm){.outer = s->op.kind == OP_OUTER,
                    .add = s->op.kind == OP_OUTER || (!s->overwrite && !p->gathers),
                    .n_in = f.x.channels,
                    .n_out = f.y.channels,
                    .x_stride = p->gathers ? f.x.channels : row_stride(&g->tensors[f.x.tensor]),
                    .y_stride = p->gathers ? f.y.channels : row_stride(&g->tensors[f.y.tensor])};
  gemm_prepare(&p->shape);
  return p->gathers ? (size_t)GEMM_ROWS * f.x.dim * (f.x.channels + f.y.channels) : 0;
}

static void round_all(real *values, size_t count, mlip_precision precision) {
  for (size_t k = 0; k < count && precision != MLIP_FULL; k++)
    values[k] = rounded((float)values[k], precision);
}

void pack_weights(const graph *g, const op *o, const compiled_product *p, const real *weights) {
  const size_t size = (size_t)p->shape.n_in * p->shape.n_out,
               n = factors_of(o).w.map == ROW_ELEMENT ? g->n_elements : 1;
  for (size_t k = 0; k < n; k++)
    gemm_pack(&p->shape, weights + k * size, o->transposed, p->packed + k * size);
  round_all(p->packed, n * size, p->precision);
}

typedef struct {
  real *base;
  size_t stride, width;
} rows_in_memory;

static void gather(rows_in_memory from, const int *rows, int n, mlip_precision precision, real *to) {
  for (int k = 0; k < n; k++)
    memcpy(to + k * from.width, from.base + rows[k] * from.stride, from.width * sizeof(real));
  round_all(to, n * from.width, precision);
}

static void scatter(const real *restrict from, const int *rows, int n, bool add, rows_in_memory to) {
  for (int k = 0; k < n; k++, from += to.width) {
    real *restrict row = to.base + rows[k] * to.stride;
    if (!add)
      memcpy(row, from, to.width * sizeof(real));
    for (size_t c = 0; add && c < to.width; c++)
      row[c] += from[c];
  }
}

void run_product(const tile *on, const stage *st, const step *s, const compiled_product *p, real *workspace) {
  const graph *g = on->plan->graph;
  const factors f = factors_of(&s->op);
  const rows_in_memory x = {tensor_base(on, st, f.x.tensor) + f.x.column, row_stride(&g->tensors[f.x.tensor]),
                            (size_t)f.x.dim * f.x.channels};
  const rows_in_memory y = {tensor_base(on, st, f.y.tensor) + f.y.column, row_stride(&g->tensors[f.y.tensor]),
                            (size_t)f.y.dim * f.y.channels};
  real *w = p->shape.outer ? tensor_base(on, st, f.w.tensor) : p->packed,
       *gathered_y = workspace + GEMM_ROWS * x.width;
  const int n_rows = op_rows(on, &s->op);
  if (!p->gathers) {
    gemm_run(&p->shape, n_rows, f.x.dim, x.base, w, y.base);
    return;
  }
  for (int first = 0; first < n_rows; first += GEMM_ROWS)
    for (uint64_t left = (UINT64_C(1) << MIN(GEMM_ROWS, n_rows - first)) - 1; left;) {
      const int element = f.w.map == ROW_ELEMENT ? on->element[first + __builtin_ctzll(left)] : 0;
      int rows[GEMM_ROWS] = {0}, n = 0;
      for (int k = 0; k < GEMM_ROWS; k++)
        if (left >> k & 1 && (f.w.map != ROW_ELEMENT || on->element[first + k] == element))
          rows[n++] = first + k, left ^= UINT64_C(1) << k;
      gather(x, rows, n, p->precision, workspace);
      if (p->shape.outer)
        gather(y, rows, n, p->precision, gathered_y);
      gemm_run(&p->shape, n * f.x.dim, 1, workspace, w + (size_t)element * f.x.channels * f.y.channels,
               gathered_y);
      if (!p->shape.outer)
        scatter(gathered_y, rows, n, !s->overwrite, y);
    }
}
