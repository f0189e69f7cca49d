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

/* Gives lane k the group's sum of v[k], for k < GROUP, in GROUP - 1 shuffles. v is used up. */
template <int step = GROUP / 2> DEVICE float group_totals(float *v) {
  const bool upper = threadIdx.x & step;
#pragma unroll
  for (int k = 0; k < step; k++) {
    const float low = v[k], high = v[k + step];
    v[k] = (upper ? high : low) + __shfl_xor_sync(group_mask(), upper ? low : high, step);
  }
  if constexpr (step > 1)
    return group_totals<step / 2>(v);
  else
    return v[0];
}

/* ---- Fixed-point sums ---- */

DEVICE fixed to_fixed(float x, faults *found) {
  if (fabsf(x) < (float)FIXED_LIMIT)
    return llrintf(x * (float)FIXED_ONE);
  found->overflow = 1;
  return 0;
}

DEVICE fixed to_fixed(double x, faults *found) {
  if (fabs(x) < FIXED_LIMIT)
    return llrint(x * FIXED_ONE);
  found->overflow = 1;
  return 0;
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
template <class number> DEVICE void accumulate(fixed *sum, number term, faults *found) {
  constexpr double SMALL = 16;
  const fixed x = to_fixed(term, found);
  unsigned long long *bits = reinterpret_cast<unsigned long long *>(sum);
  if (x == 0)
    return;
  if (is_below(x, SMALL))
    atomicAdd(bits, (unsigned long long)x);
  else if (!is_below((fixed)(atomicAdd(bits, (unsigned long long)x) + x), FIXED_LIMIT))
    found->overflow = 1;
}

/* ---- For generated kernels ---- */

DEVICE float inverse(float x) {
  return 1 / x;
}
/* Within the CPU's bounds, which keep 1 / (1 + exp x) and its slope finite. NaN stays. */
DEVICE float exponential(float x) {
  return expf(fabsf(x) > 80 ? copysignf(80, x) : x);
}
DEVICE float sigmoid(float x) {
  return 1 / (1 + exponential(-x));
}
DEVICE float ramp(float x) {
  return x > 0 ? x : 0;
}
DEVICE float softplus(float x) {
  return ramp(x) + log1pf(exponential(-fabsf(x)));
}
DEVICE float is_positive(float x) {
  return x > 0;
}
DEVICE float fraction(float x) {
  return x - truncf(x);
}

DEVICE void put(float *at, float x, bool add, faults *) {
  *at = add ? *at + x : x;
}
DEVICE void put(fixed *at, float x, bool, faults *found) {
  accumulate(at, x, found);
}
