/* What all kernels are written against, the generated ones too. */
#pragma once
#include "common.h"

#define DEVICE __device__ __forceinline__

#ifndef KERNEL_OF
#define KERNEL_OF(name, type)                                                                                \
  __global__ __launch_bounds__(BLOCK, 1) void name(const __grid_constant__ type args)
#define KERNEL_HANDLE(function) reinterpret_cast<const void *>(function)
#endif

DEVICE int row_index() {
  return blockIdx.x * blockDim.y + threadIdx.y;
}
DEVICE int lane_index() {
  return blockIdx.y * blockDim.x + threadIdx.x;
}

/* ---- For kernels that are launched with GROUP lanes. All lanes of a row must take part. ---- */

DEVICE int group_start() {
  return threadIdx.y * GROUP % WARP;
}
DEVICE unsigned group_mask() {
  return ((1u << GROUP) - 1) << group_start();
}
DEVICE unsigned group_ballot(bool vote) {
  return (__ballot_sync(group_mask(), vote) & group_mask()) >> group_start();
}

template <class number> DEVICE number group_sum(number x) {
#pragma unroll
  for (int step = GROUP / 2; step > 0; step /= 2)
    x += __shfl_xor_sync(group_mask(), x, step);
  return x;
}

/* Where the keys begin to exceed `key`, among the positions [first, end) of an order that sorts them. */
DEVICE int end_of_key(const int *keys, const int *order, int first, int end, int key) {
  while (first < end) {
    const int middle = (first + end) / 2;
    if (__ldg(keys + (order ? __ldg(order + middle) : middle)) > key)
      end = middle;
    else
      first = middle + 1;
  }
  return first;
}

/* ---- Fixed-point sums ---- */

DEVICE fixed rounded_to_fixed(float x) {
  return llrintf(x * (float)FIXED_ONE);
}

DEVICE fixed rounded_to_fixed(double x) {
  return llrint(x * FIXED_ONE);
}

DEVICE float to_real(fixed x) {
  return (float)x * (float)(1 / FIXED_ONE);
}

DEVICE double to_double(fixed x) {
  return (double)x / FIXED_ONE;
}

DEVICE bool is_below(fixed x, double limit) {
  return x < (fixed)(limit * FIXED_ONE) && x > -(fixed)(limit * FIXED_ONE);
}

/* Only large terms wait for the sum, to check it. It would take 2^24 small ones to carry it from the limit to
 * where it wraps, which is far more than any sum has. */
constexpr float SMALL_TERM = 16;

template <class number> DEVICE void accumulate_small(fixed *sum, number term) {
  atomicAdd(reinterpret_cast<unsigned long long *>(sum), (unsigned long long)rounded_to_fixed(term));
}

template <class number> DEVICE void accumulate(fixed *sum, number term, faults *found) {
  if (fabs(term) < SMALL_TERM) {
    if (term != 0)
      accumulate_small(sum, term);
    return;
  }
  unsigned long long *bits = reinterpret_cast<unsigned long long *>(sum);
  const fixed x = fabs(term) < (number)FIXED_LIMIT ? rounded_to_fixed(term) : 0;
  if (x == 0 || !is_below((fixed)(atomicAdd(bits, (unsigned long long)x) + x), FIXED_LIMIT))
    found->overflow = 1;
}
