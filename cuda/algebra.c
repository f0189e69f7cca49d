/* The optimiser's arithmetic, by cuBLAS, cuSOLVER and kernels/optimiser.cu. */
#include "engine.h"

static void *allocate(engine *e, size_t bytes) {
  gpu_enter(&e->gpu);
  return gpu_reserve(&e->gpu, NULL, bytes, false);
}

static void copy(engine *e, void *to, const void *from, size_t bytes) {
  gpu_enter(&e->gpu);
  gpu_copy(&e->gpu, to, from, bytes);
  gpu_wait(&e->gpu);
}

/* The many small products of a list are launched as one graph. */
static void multiply(engine *e, const product_pair *pairs, int n) {
  gpu *g = &e->gpu;
  int index = 0;
  while (index < e->n_products && e->products[index].pairs != pairs)
    index++;
  if (index == e->n_products) {
    GROW(e->arena, e->products, index + 1)[index] = (struct recorded_products){.pairs = pairs};
    e->n_products++;
  }
  program *recorded = &e->products[index].program;
  if (!recorded->complete) {
    gpu_record(g, recorded);
    for (int k = 0; k < 2 * n; k++)
      gpu_multiply(g, pairs[k / 2][k % 2], (matrix_batch){.count = 1});
    gpu_finish_recording(g);
  }
  gpu_replay(g, recorded, e);
}

/* cuSOLVER's columns are our rows. */
static void diagonalise(engine *e, const eigenproblem *problems, int n) {
  gpu *g = &e->gpu;
  if (!g->solver)
    LIBRARY(g, cusolverDnCreate(&g->solver));
  LIBRARY(g, cusolverDnSetStream(g->solver, g->stream));
  MIRROR_RESERVE(g, e->unconverged, 1);
  for (const eigenproblem *p = problems; p < problems + n; p++) {
    int work_size;
    const size_t size = (size_t)p->n * p->n, values = ROUND_UP(size, 64), work = values + ROUND_UP(p->n, 64);
    LIBRARY(g, cusolverDnSsyevd_bufferSize(g->solver, CUSOLVER_EIG_MODE_VECTOR, CUBLAS_FILL_MODE_LOWER, p->n,
                                           p->matrix, p->n, p->vectors, &work_size));
    real *vectors = GPU_RESERVE(g, e->eigen_work, work + work_size);
    gpu_copy(g, vectors, p->matrix, size * sizeof(real));
    LIBRARY(g, cusolverDnSsyevd(g->solver, CUSOLVER_EIG_MODE_VECTOR, CUBLAS_FILL_MODE_LOWER, p->n, vectors,
                                p->n, vectors + values, vectors + work, work_size, e->unconverged.device));
    DOWNLOAD(g, e->unconverged, 1);
    gpu_wait(g);
    if (!*e->unconverged.host)
      gpu_copy(g, p->vectors, vectors, size * sizeof(real));
  }
}

static void blend(engine *e, real *to, const real *from, size_t n, bool keep) {
  gpu_enter(&e->gpu);
  const blend_args args = {to, from, n, keep};
  LAUNCH(&e->gpu, blend_all, n, 1, &args);
}

static void measure(engine *e, const update *u) {
  gpu_enter(&e->gpu);
  const norm_args args = {*u, GPU_RESERVE(&e->gpu, e->squares, NORM_ROWS)};
  LAUNCH(&e->gpu, square_gradient, NORM_ROWS, GROUP, &args);
  LAUNCH(&e->gpu, sum_squares, 1, GROUP, &args);
}

static void clip(engine *e, const update *u) {
  LAUNCH(&e->gpu, decide_clipping, 1, 1, u);
  LAUNCH(&e->gpu, clip_all, u->n, 1, u);
}

static void normalise(engine *e, const update *u) {
  LAUNCH(&e->gpu, normalise_all, u->n, 1, u);
}
static void descend(engine *e, const update *u) {
  LAUNCH(&e->gpu, descend_all, u->n, 1, u);
}

const algebra cuda_algebra = {false, allocate, copy, multiply,  diagonalise,
                              blend, measure,  clip, normalise, descend};
