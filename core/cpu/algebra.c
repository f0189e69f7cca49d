/* The optimiser's arithmetic, by BLAS and LAPACK, with a matrix to a thread. */
#include "cpu/engine.h"

#include <cblas.h>
#include <lapacke.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

#ifdef MLIP_FLOAT64
#define lapack_eigenvectors LAPACKE_dsyevd
#else
#define lapack_eigenvectors LAPACKE_ssyevd
#endif

static void *allocate(engine *e, size_t bytes) {
  return arena_alloc(e->arena, bytes, 1);
}

static void copy(engine *e, void *to, const void *from, size_t bytes) {
  (void)e;
  memmove(to, from, bytes);
}

static void multiply(engine *e, const product_pair *pairs, int n) {
#pragma omp parallel for schedule(dynamic) num_threads(e->partition.max_parts)
  for (int k = 0; k < n; k++) {
    omp_set_num_threads(1); /* for BLAS, and only within this region */
    for (const matrix_product *p = pairs[k]; p < pairs[k] + 2; p++)
      blas_gemm(CblasRowMajor, p->transpose_a ? CblasTrans : CblasNoTrans,
                p->transpose_b ? CblasTrans : CblasNoTrans, p->m, p->n, p->k, 1, p->a, p->strides[0], p->b,
                p->strides[1], p->keep, p->c, p->strides[2]);
  }
}

static void diagonalise(engine *e, const eigenproblem *problems, int n) {
#pragma omp parallel for schedule(dynamic) num_threads(e->partition.max_parts)
  for (int k = 0; k < n; k++) {
    omp_set_num_threads(1);
    const eigenproblem *p = &problems[k];
    const size_t size = (size_t)p->n * p->n;
    real *vectors = malloc((size + p->n) * sizeof(real)); /* and then the eigenvalues */
    if (!vectors) /* the old vectors stay, as when it does not converge */
      continue;
    memcpy(vectors, p->matrix, size * sizeof(real));
    if (lapack_eigenvectors(LAPACK_COL_MAJOR, 'V', 'L', p->n, vectors, p->n, vectors + size) == 0)
      memcpy(p->vectors, vectors, size * sizeof(real));
    free(vectors);
  }
}

/* Threads only pay on long arrays. */
enum { LONG_ARRAY = 30000 };
#define IN_PARALLEL(n) num_threads(e->partition.max_parts) if (parallel : (n) > LONG_ARRAY)

static void blend(engine *e, real *to, const real *from, size_t n, bool keep) {
#pragma omp parallel for simd IN_PARALLEL(n)
  for (size_t k = 0; k < n; k++)
    blend_one(to, from, keep, k);
}

/* On one thread, so that the sum does not depend on their number. */
static void measure(engine *e, const update *given) {
  (void)e;
  const update u = *given;
  real square = 0;
#pragma omp simd reduction(+ : square) simdlen(16)
  for (size_t k = 0; k < u.n; k++)
    square += square_one(&u, k);
  u.clip->square = square;
}

static void clip(engine *e, const update *given) {
  const update u = *given;
  choose_clipping(&u);
  const real factor = u.clip->factor;
#pragma omp parallel for simd firstprivate(u) IN_PARALLEL(u.n)
  for (size_t k = 0; k < u.n; k++)
    clip_one(&u, factor, k);
}

static void normalise(engine *e, const update *given) {
  const update u = *given;
  if (u.clip->factor == 0)
    return;
#pragma omp parallel for simd firstprivate(u) IN_PARALLEL(u.n)
  for (size_t k = 0; k < u.n; k++)
    normalise_one(&u, k);
}

static void descend(engine *e, const update *given) {
  const update u = *given;
  if (u.clip->factor == 0)
    return;
#pragma omp parallel for simd firstprivate(u) IN_PARALLEL(u.n)
  for (size_t k = 0; k < u.n; k++)
    descend_one(&u, k);
}

const algebra cpu_algebra = {.is_host = true,
                             .allocate = allocate,
                             .copy = copy,
                             .multiply = multiply,
                             .diagonalise = diagonalise,
                             .blend = blend,
                             .measure = measure,
                             .clip = clip,
                             .normalise = normalise,
                             .descend = descend};
