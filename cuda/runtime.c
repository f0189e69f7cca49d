#include "runtime.h"

#include <string.h>

/* A failure jumps out, so it must not leave the stream capturing. */
static void abandon_recording(gpu *g) {
  cudaGraph_t graph = NULL;
  if (g->recording)
    cudaStreamEndCapture(g->stream, &graph);
  if (graph)
    cudaGraphDestroy(graph);
  g->recording = NULL;
  cudaGetLastError(); /* or CUB would report it again */
}

void gpu_check(gpu *g, cudaError_t status, const char *call) {
  if (status == cudaSuccess)
    return;
  abandon_recording(g);
  fail(g->arena, status == cudaErrorMemoryAllocation ? MLIP_NO_MEMORY : MLIP_NO_DEVICE,
       "GPU %d: %s, in %.*s; check the GPU and its driver with nvidia-smi, or use the device cpu", g->ordinal,
       cudaGetErrorString(status), (int)strcspn(call, "("), call);
}

void gpu_check_library(gpu *g, int status, const char *call) {
  if (status == 0)
    return;
  abandon_recording(g);
  fail(g->arena, MLIP_NO_DEVICE,
       "GPU %d: %.*s failed with status %d; check the GPU's free memory with nvidia-smi, or use the device "
       "cpu",
       g->ordinal, (int)strcspn(call, "("), call, status);
}

void gpu_open(gpu *g, arena *a, int local_rank) {
  enum { BLAS_WORKSPACE = 32 << 20 }; /* what cuBLAS asks for on Hopper and later */
  *g = (gpu){.arena = a};
  int count;
  struct cudaDeviceProp about;
  CUDA(g, cudaGetDeviceCount(&count));
  g->ordinal = local_rank % count;
  gpu_enter(g);
  CUDA(g, cudaGetDeviceProperties(&about, g->ordinal));
  g->capability = 10 * about.major + about.minor;
  g->description =
      arena_printf(a, "cuda (GPU %d of %d, %s, bus %02x)", g->ordinal, count, about.name, about.pciBusID);
  CUDA(g, cudaStreamCreateWithFlags(&g->stream, cudaStreamNonBlocking));
  CUDA(g, cudaEventCreateWithFlags(&g->packed, cudaEventDisableTiming));
  /* Its default math mode is full float32. Given a workspace, it allocates nothing inside a graph; setting
   * the stream drops the workspace, so that comes first. */
  LIBRARY(g, cublasCreate(&g->blas));
  LIBRARY(g, cublasSetStream(g->blas, g->stream));
  LIBRARY(g, cublasSetWorkspace(g->blas, gpu_reserve(g, NULL, BLAS_WORKSPACE, false), BLAS_WORKSPACE));
}

static void release(gpu *g, struct allocation *old) {
  (void)(old->pinned ? cudaFreeHost(old->memory) : cudaFree(old->memory));
  g->arena->bytes -= old->bytes;
  *old = g->allocations[--g->n_allocations];
}

void gpu_finish(gpu *g) {
  cudaSetDevice(g->ordinal);
  abandon_recording(g);
  cudaStreamSynchronize(g->stream);
}

void gpu_close(gpu *g) {
  if (g->solver)
    cusolverDnDestroy(g->solver);
  if (g->blas)
    cublasDestroy(g->blas);
  while (g->n_allocations)
    release(g, g->allocations);
  if (g->packed)
    cudaEventDestroy(g->packed);
  cudaStreamDestroy(g->stream);
}

void gpu_enter(gpu *g) {
  if (g->recording)
    abandon_recording(g); /* the host ran out of memory */
  CUDA(g, cudaSetDevice(g->ordinal));
}

void gpu_wait(gpu *g) {
  CUDA(g, cudaStreamSynchronize(g->stream));
}

void *gpu_reserve(gpu *g, void *memory, size_t bytes, bool pinned) {
  GROW(g->arena, g->allocations, g->n_allocations + 1);
  struct allocation *old = g->allocations;
  while (memory && old->memory != memory)
    old++;
  if (memory && bytes <= old->bytes)
    return memory;
  /* The old array goes only once the new one is there, so that a failure leaves the caller's pointer valid.
   */
  struct allocation new = {NULL, ROUND_UP(bytes + (memory ? bytes / 8 : 0) + 1, 256), pinned};
  cudaError_t status = pinned ? cudaMallocHost(&new.memory, new.bytes) : cudaMalloc(&new.memory, new.bytes);
  if (status == cudaErrorMemoryAllocation) {
    abandon_recording(g);
    fail(g->arena, MLIP_NO_MEMORY,
         "GPU %d: out of %smemory: %.0f MB are held and %.0f MB more are needed; use more GPUs, or fewer "
         "atoms at a time",
         g->ordinal, pinned ? "pinned host " : "", 1e-6 * g->arena->bytes, 1e-6 * new.bytes);
  }
  gpu_check(g, status, "cudaMalloc");
  g->allocations[g->n_allocations++] = new;
  g->arena->bytes += new.bytes;
  g->moved = true;
  if (!pinned)
    gpu_zero(g, new.memory, new.bytes);
  if (memory) {
    gpu_wait(g);
    release(g, old);
  }
  return new.memory;
}

void gpu_copy(gpu *g, void *to, const void *from, size_t bytes) {
  if (bytes)
    CUDA(g, cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, g->stream));
}

void gpu_zero(gpu *g, void *memory, size_t bytes) {
  if (bytes)
    CUDA(g, cudaMemsetAsync(memory, 0, bytes, g->stream));
}

static dim3 block_for(int lanes) {
  unsigned across = lanes == 1 ? 1 : lanes % WARP ? GROUP : WARP;
  return (dim3){across, BLOCK / across, 1};
}

static dim3 grid_for(size_t rows, int lanes, dim3 block) {
  return (dim3){(unsigned)((rows + block.y - 1) / block.y), (lanes + block.x - 1) / block.x, 1};
}

void gpu_launch(gpu *g, const void *kernel, size_t rows, int lanes, const void *args) {
  dim3 block = block_for(lanes), grid = grid_for(rows, lanes, block);
  if (rows)
    CUDA(g, cudaLaunchKernel(kernel, grid, block, (void *[]){(void *)args}, 0, g->stream));
}

void gpu_launch_formula(gpu *g, CUfunction kernel, size_t rows, int lanes, const formula_args *args) {
  dim3 block = block_for(lanes), grid = grid_for(rows, lanes, block);
  if (rows)
    LIBRARY(g, cuLaunchKernel(kernel, grid.x, grid.y, 1, block.x, block.y, 1, 0, g->stream,
                              (void *[]){(void *)args}, NULL));
}

/* cuBLAS is column-major, so it computes the transpose: cᵀ = bᵀ aᵀ. */
void gpu_multiply(gpu *g, matrix_product p, matrix_batch batch) {
  /* These take float32 matrices, and round them on their way into the tensor cores. */
  static const cublasComputeType_t types[] = {[MLIP_FULL] = CUBLAS_COMPUTE_32F,
                                              [MLIP_TF32] = CUBLAS_COMPUTE_32F_FAST_TF32,
                                              [MLIP_BF16] = CUBLAS_COMPUTE_32F_FAST_16BF,
                                              [MLIP_FP16] = CUBLAS_COMPUTE_32F_FAST_16F};
  const float one = 1;
  LIBRARY(g, cublasGemmStridedBatchedEx(g->blas, p.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N,
                                        p.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N, p.n, p.m, p.k, &one, p.b,
                                        CUDA_R_32F, p.strides[1], batch.spacing[1], p.a, CUDA_R_32F,
                                        p.strides[0], batch.spacing[0], &p.keep, p.c, CUDA_R_32F,
                                        p.strides[2], batch.spacing[2], batch.count, types[batch.precision],
                                        CUBLAS_GEMM_DEFAULT));
}

/* ---- Programs ---- */

static void begin_segment(gpu *g, program *p) {
  GROW(g->arena, p->segments, p->n_segments + 1);
  /* Relaxed, since cuBLAS loads its kernels as it first needs them. */
  CUDA(g, cudaStreamBeginCapture(g->stream, cudaStreamCaptureModeRelaxed));
  g->recording = p;
}

static program *end_segment(gpu *g, host_task then) {
  program *p = g->recording;
  cudaGraph_t graph;
  g->recording = NULL;
  CUDA(g, cudaStreamEndCapture(g->stream, &graph));
  cudaError_t status = cudaGraphInstantiate(&p->segments[p->n_segments].graph, graph, 0);
  cudaGraphDestroy(graph);
  gpu_check(g, status, "cudaGraphInstantiate");
  p->segments[p->n_segments++].then = then;
  return p;
}

void gpu_record(gpu *g, program *p) {
  gpu_forget(p);
  begin_segment(g, p);
}

void gpu_pause(gpu *g, host_task then) {
  begin_segment(g, end_segment(g, then));
}
void gpu_finish_recording(gpu *g) {
  end_segment(g, (host_task){0})->complete = true;
}

void gpu_replay(gpu *g, const program *p, engine *e) {
  for (const struct segment *s = p->segments; s < p->segments + p->n_segments; s++) {
    CUDA(g, cudaGraphLaunch(s->graph, g->stream));
    if (s->then.run)
      s->then.run(e, s->then.argument);
  }
}

/* CUDA frees a graph that is still running once it is done. */
void gpu_forget(program *p) {
  while (p->n_segments)
    cudaGraphExecDestroy(p->segments[--p->n_segments].graph);
  p->complete = false;
}
