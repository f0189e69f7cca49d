/* Kernels whose counts test_estimate.py knows by hand. Each runs in blocks of 64 threads. */
struct arguments {
  const float *x;
  float *y;
  int n;
};
#define KERNEL(name) extern "C" __global__ void name(const __grid_constant__ arguments args)

/* Each turn is four multiply-adds, a step, a comparison and a branch. Only the first lane takes them. */
KERNEL(loop) {
  float x = args.x[0];
  int turns = threadIdx.x == 0 ? args.n : 0;
#pragma unroll 1
  for (; turns > 0; turns--)
    for (int k = 0; k < 4; k++)
      x = fmaf(x, x, 0.125f);
  args.y[threadIdx.x] = x;
}

/* Every block reads the same 64 vectors, n apart. */
KERNEL(gather) {
  const float4 v = __ldg(reinterpret_cast<const float4 *>(args.x) + threadIdx.x * args.n);
  args.y[blockIdx.x * blockDim.x + threadIdx.x] = v.x + v.y + v.z + v.w;
}

/* The warps swap their values, which lie n words apart in shared memory. */
KERNEL(swap) {
  __shared__ float values[64 * 32];
  values[threadIdx.x * args.n] = args.x[threadIdx.x];
  __syncthreads();
  args.y[threadIdx.x] = values[(threadIdx.x ^ 32) * args.n];
}

/* Each group of eight lanes adds its sum to an integer of its own. */
KERNEL(sum) {
  float x = args.x[threadIdx.x];
  for (int step = 4; step > 0; step /= 2)
    x += __shfl_xor_sync(~0u, x, step);
  if (threadIdx.x % 8 == 0)
    atomicAdd(reinterpret_cast<unsigned long long *>(args.y) + threadIdx.x / 8, llrintf(x));
}

/* 40 values do not fit in the 32 registers that two blocks of 1,024 threads leave. */
extern "C" __global__ __launch_bounds__(1024, 2) void spill(const __grid_constant__ arguments args) {
  constexpr int N = 40;
  float v[N];
  for (int k = 0; k < N; k++)
    v[k] = args.x[k + threadIdx.x];
#pragma unroll 1
  for (int turn = 0; turn < args.n; turn++)
    for (int k = 0; k < N; k++)
      v[k] = fmaxf(v[k], v[(k + 1) % N]) + 1;
  args.y[threadIdx.x] = v[0];
}
