#include "rates.h"

#include "kernels/device.cuh"

/* The whole grid sweeps through the items, with neighbouring threads on neighbouring ones. */
DEVICE unsigned item_in_round(const workload &work, int round) {
  return ((round * gridDim.x + blockIdx.x) * BLOCK + threadIdx.x) & work.mask;
}

/* No sum is negative, but the compiler cannot know that, so it has to keep the work. */
DEVICE void use(const workload &work, float sum) {
  if (sum < 0)
    *(float *)work.items = sum;
}

KERNEL(do_nothing) {
  (void)args;
}

KERNEL(multiply_add) {
  const float factor = 1.0f / args.rounds;
  float chains[CHAINS];
#pragma unroll
  for (int k = 0; k < CHAINS; k++)
    chains[k] = threadIdx.x + k;
#pragma unroll 16
  for (int round = 0; round < args.rounds; round++) {
#pragma unroll
    for (int k = 0; k < CHAINS; k++)
      chains[k] = chains[k] * factor + 1;
  }
  float sum = 0;
#pragma unroll
  for (int k = 0; k < CHAINS; k++)
    sum += chains[k];
  use(args, sum);
}

KERNEL(read_vectors) {
  float sum = 0;
#pragma unroll 8
  for (int round = 0; round < args.rounds; round++) {
    const float4 item = __ldg((const float4 *)args.items + item_in_round(args, round));
    sum += (item.x + item.y) + (item.z + item.w);
  }
  use(args, sum);
}

KERNEL(add_atomically) {
#pragma unroll 8
  for (int round = 0; round < args.rounds; round++)
    atomicAdd((unsigned long long *)args.items + item_in_round(args, round), 1ull);
}
