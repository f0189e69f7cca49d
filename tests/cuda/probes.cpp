// Kernels that test the emulation itself: probes NAME runs one, and prints what its threads wrote.
#include "builtins.h"

#include <cstdio>
#include <string>

constexpr int THREADS = 64;
constexpr int BLOCKS = 8;

struct output {
  float *values;
  int *count;
};

static float &own_value(const output &args) {
  return args.values[blockIdx.z * THREADS + threadIdx.x];
}

// Each block reverses its threads' numbers, by way of both warps.
static KERNEL_OF(reverse, output) {
  __shared__ float4 numbers[THREADS];
  numbers[threadIdx.x] = make_float4(0, 0, 0, threadIdx.x);
  __syncthreads();
  own_value(args) = numbers[THREADS - 1 - threadIdx.x].w;
}

static KERNEL_OF(no_barrier, output) {
  __shared__ float numbers[THREADS];
  numbers[threadIdx.x] = threadIdx.x;
  __syncwarp();
  own_value(args) = numbers[THREADS - 1 - threadIdx.x];
}

static KERNEL_OF(arrival, output) {
  own_value(args) = atomicAdd(args.count, 1);
}

static KERNEL_OF(shuffles, output) {
  const int lane = threadIdx.x % WARP_LANES;
  const int from_third = __shfl_sync(ALL_LANES, lane, 3, 8);
  const int from_below = __shfl_up_sync(ALL_LANES, lane, 2, 8);
  const int alike = __popc(__match_any_sync(ALL_LANES, lane % 5));
  own_value(args) = 10000 * from_third + 100 * from_below + alike;
}

static KERNEL_OF(early_return, output) {
  if (threadIdx.x >= WARP_LANES)
    return;
  __syncthreads();
  own_value(args) = 1;
}

static KERNEL_OF(two_barriers, output) {
  if (threadIdx.x < WARP_LANES) {
    __syncthreads();
    own_value(args) = 1;
  } else {
    __syncthreads();
  }
}

static KERNEL_OF(misaligned_load, output) {
  const float4 loaded = __ldg((const float4 *)(args.values + 2));
  own_value(args) = loaded.x;
}

static KERNEL_OF(misaligned_store, output) {
  *(float2 *)(args.values + 1) = make_float2(1, 2);
}

int main(int, char **argv) {
  const function *kernels[] = {KERNEL_HANDLE(reverse),         KERNEL_HANDLE(no_barrier),
                               KERNEL_HANDLE(arrival),         KERNEL_HANDLE(shuffles),
                               KERNEL_HANDLE(early_return),    KERNEL_HANDLE(two_barriers),
                               KERNEL_HANDLE(misaligned_load), KERNEL_HANDLE(misaligned_store)};
  float values[BLOCKS * THREADS];
  output args;
  void *arg_list[] = {&args};
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaMalloc((void **)&args.values, sizeof values);
  cudaMalloc((void **)&args.count, sizeof(int));
  cudaMemsetAsync(args.count, 0, sizeof(int), stream);
  for (const function *kernel : kernels)
    if (kernel->name == std::string(argv[1]))
      cudaLaunchKernel(kernel, {1, 1, BLOCKS}, {THREADS, 1, 1}, arg_list, 0, stream);
  cudaMemcpyAsync(values, args.values, sizeof values, cudaMemcpyDefault, stream);
  cudaStreamSynchronize(stream);
  for (float value : values)
    printf("%g\n", value);
}
