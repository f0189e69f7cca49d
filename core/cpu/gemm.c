#include "cpu/gemm.h"

#include <cblas.h>
#include <libxsmm.h>
#include <string.h>

#ifdef MLIP_FLOAT64
#define xsmm_dispatch libxsmm_dmmdispatch
#else
#define xsmm_dispatch libxsmm_smmdispatch
#endif

enum { PANEL = 256 / sizeof(real), SMALL = 6144 /* weights, which fit in L1 anyway */ };

/* Kernels take six rows at a time, so a few sizes serve. An outer product passes over w once a call. */
static int rows_taken(const gemm *m, int n) {
  n = MIN(n, GEMM_ROWS);
  return m->outer || n <= 6 ? n : n / 6 * 6;
}

/* libxsmm is column-major, so it computes the transposes: yᵀ = wᵀ xᵀ and wᵀ = yᵀ x. */
void gemm_prepare(gemm *m) {
  const real one = 1, beta = m->add;
  const int flags = m->outer ? LIBXSMM_GEMM_FLAG_TRANS_B : 0, prefetch = LIBXSMM_GEMM_PREFETCH_NONE;
  m->panel = m->outer || m->n_in * m->n_out <= SMALL ? m->n_out : MIN(m->n_out, PANEL);
  for (int last = 0; last < 2; last++) {
    const int width = last ? m->n_out % m->panel : m->panel;
    for (int n = 1; n <= GEMM_ROWS && width; n++) {
      if (rows_taken(m, n) != n)
        continue;
      m->kernels[last][n] = m->outer ? xsmm_dispatch(width, m->n_in, n, &m->y_stride, &m->x_stride, &width,
                                                     &one, &beta, &flags, &prefetch)
                                     : xsmm_dispatch(width, n, m->n_in, &width, &m->x_stride, &m->y_stride,
                                                     &one, &beta, &flags, &prefetch);
    }
  }
}

void gemm_pack(const gemm *m, const real *w, bool transposed, real *packed) {
  for (int first = 0; first < m->n_out; first += m->panel) {
    const int width = MIN(m->panel, m->n_out - first);
    real *panel = packed + (size_t)first * m->n_in;
    if (transposed)
      libxsmm_otrans(panel, w + (size_t)first * m->n_in, sizeof(real), m->n_in, width, m->n_in, width);
    for (size_t k = 0; k < (size_t)m->n_in && !transposed; k++)
      memcpy(panel + k * width, w + k * m->n_out + first, width * sizeof(real));
  }
}

static void run_rows(const gemm *m, int width, int rows, const real *x, real *w, real *y) {
  void (*kernel)(const real *, const real *, real *, ...) = m->kernels[width < m->panel][rows];
  if (kernel && m->outer)
    kernel(y, x, w);
  else if (kernel)
    kernel(w, x, y);
  else if (m->outer)
    blas_gemm(CblasRowMajor, CblasTrans, CblasNoTrans, m->n_in, width, rows, 1, x, m->x_stride, y,
              m->y_stride, 1, w, width);
  else
    blas_gemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, rows, width, m->n_in, 1, x, m->x_stride, w, width,
              m->add, y, m->y_stride);
}

void gemm_run(const gemm *m, int n, int dim, const real *x, real *w, real *y) {
  for (size_t start = 0; start < (size_t)n; start += GEMM_ROWS)
    for (int first = 0; first < m->n_out; first += m->panel)
      for (int component = 0; component < dim; component++)
        for (size_t row = start, end = MIN(start + GEMM_ROWS, (size_t)n), rows; row < end; row += rows)
          run_rows(m, MIN(m->panel, m->n_out - first), (int)(rows = rows_taken(m, (int)(end - row))),
                   x + row * m->x_stride + component * m->n_in, w + (size_t)first * m->n_in,
                   y + row * m->y_stride + component * m->n_out + first);
}
