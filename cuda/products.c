/* Records the matrix products that are no part of a generated kernel. For cuBLAS, each component of the
 * features is one matrix of a batch. */
#include "engine.h"

/* y[m] = x[m] · w, or w = Σ_m x[m]ᵀ · y[m], on the present tile. */
typedef struct {
  int rows, dim, n_in, n_out;
  int x_stride, y_stride;
  real *x, *w, *y;
  mlip_precision precision;
} product;

static product product_of(const engine *e, const stage *st, const op *o) {
  const factors f = factors_of(o);
  return (product){.rows = op_rows(&e->on, o),
                   .dim = f.x.dim,
                   .n_in = f.x.channels,
                   .n_out = f.y.channels,
                   .x_stride = row_stride(&e->graph->tensors[f.x.tensor]),
                   .y_stride = row_stride(&e->graph->tensors[f.y.tensor]),
                   .x = tensor_base(&e->on, st, f.x.tensor) + f.x.column,
                   .w = tensor_base(&e->on, st, f.w.tensor),
                   .y = tensor_base(&e->on, st, f.y.tensor) + f.y.column,
                   .precision = product_precision(o, e->precision)};
}

static void record_linear(engine *e, const product *p, const step *s) {
  const bool transposed = s->op.transposed;
  gpu_multiply(&e->gpu,
               (matrix_product){.m = p->rows,
                                .n = p->n_out,
                                .k = p->n_in,
                                .a = p->x,
                                .b = p->w,
                                .transpose_b = transposed,
                                .c = p->y,
                                .keep = !s->overwrite,
                                .strides = {p->x_stride, transposed ? p->n_in : p->n_out, p->y_stride}},
               (matrix_batch){.count = p->dim, .spacing = {p->n_in, 0, p->n_out}, .precision = p->precision});
}

/* Rows beyond the last edge hold anything, which only an outer product would spread. */
static void zero_spare_edges(engine *e, const product *p, real *values, int channels, int stride) {
  const spare_rows spare = {.n_edges = e->on.first_edge + e->on.n_atoms,
                            .n_rows = p->rows,
                            .width = p->dim * channels,
                            .stride = stride,
                            .values = values};
  LAUNCH(&e->gpu, zero_spare_rows, spare.n_rows, spare.width, &spare);
}

static void record_outer(engine *e, const product *p, domain on) {
  if (is_on_edges(on)) {
    zero_spare_edges(e, p, p->x, p->n_in, p->x_stride);
    zero_spare_edges(e, p, p->y, p->n_out, p->y_stride);
  }
  const partial_sums parts = {
      .size = p->n_in * p->n_out, .n_parts = p->dim, .parts = e->partial_products, .sum = p->w};
  gpu_multiply(
      &e->gpu,
      (matrix_product){.m = p->n_in,
                       .n = p->n_out,
                       .k = p->rows,
                       .a = p->x,
                       .b = p->y,
                       .transpose_a = true,
                       .c = p->dim > 1 ? e->partial_products : p->w,
                       .keep = p->dim == 1,
                       .strides = {p->x_stride, p->y_stride, p->n_out}},
      (matrix_batch){.count = p->dim, .spacing = {p->n_in, p->n_out, parts.size}, .precision = p->precision});
  if (p->dim > 1)
    LAUNCH(&e->gpu, add_parts, parts.size, 1, &parts);
}

static void record_outer_by_element(engine *e, const product *p, const int *order) {
  const element_outer args = {.n_rows = p->rows,
                              .dim = p->dim,
                              .n_in = p->n_in,
                              .n_out = p->n_out,
                              .x_stride = p->x_stride,
                              .y_stride = p->y_stride,
                              .n_elements = e->graph->n_elements,
                              .order = order,
                              .element = e->on.element,
                              .x = p->x,
                              .y = p->y,
                              .parts = e->partial_products,
                              .w = p->w};
  const size_t n_chunks = DIVIDE_UP(p->rows, CHUNK_ROWS);
  const size_t n_bands = DIVIDE_UP(p->n_in, THREAD_INPUTS);
  LAUNCH(&e->gpu, outer_of_chunks, n_chunks * n_bands, DIVIDE_UP(p->n_out, THREAD_OUTPUTS), &args);
  LAUNCH(&e->gpu, add_chunks, args.n_elements * n_bands, p->n_out, &args);
}

void record_product(engine *e, const stage *st, const step *s, const int *order) {
  const product p = product_of(e, st, &s->op);
  if (s->op.kind == OP_LINEAR)
    record_linear(e, &p, s);
  else if (factors_of(&s->op).w.map == ROW_ELEMENT)
    record_outer_by_element(e, &p, order);
  else
    record_outer(e, &p, s->op.on);
}

void reserve_partial_products(engine *e) {
  const size_t n_element_parts = DIVIDE_UP(e->on.scratch_rows[ON_ATOMS], CHUNK_ROWS) + e->graph->n_elements;
  size_t largest = 0;
  for (const stage *st = e->plan->stages; st < e->plan->stages + e->plan->n_stages; st++) {
    for (const step *s = st->steps; s < st->steps + st->n_steps; s++) {
      if (s->op.kind != OP_OUTER)
        continue;
      const factors f = factors_of(&s->op);
      const size_t n_parts = f.w.map == ROW_ELEMENT ? n_element_parts : (size_t)f.x.dim;
      largest = MAX(largest, n_parts * f.x.channels * f.y.channels);
    }
  }
  GPU_RESERVE(&e->gpu, e->partial_products, largest);
}
