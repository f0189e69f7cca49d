/* What nvcc gives device code. Every kernel is compiled with this included first. */
#pragma once
#include "toolkit.h"

#include <math.h>
#include <string.h>

#define __device__
#define __forceinline__ inline __attribute__((always_inline))

#pragma GCC visibility push(default)
extern dim3 threadIdx, blockIdx, blockDim;
/* Waits for the lanes of `mask`, and returns the values that the lanes of the warp gave. */
const unsigned long long *meet_warp(unsigned mask, unsigned long long value);
#pragma GCC visibility pop

struct function {
  void (*run)(const void *args);
  size_t args_size;
};

template <class type> function *describe_kernel(void (*kernel)(const type &)) {
  return new function{reinterpret_cast<void (*)(const void *)>(reinterpret_cast<void *>(kernel)),
                      sizeof(type)};
}
#define KERNEL_OF(name, type) void name(const type &args)
#define KERNEL_HANDLE(kernel) describe_kernel(kernel)

__forceinline__ unsigned lane_in_warp() {
  return (threadIdx.y * blockDim.x + threadIdx.x) % 32;
}

template <class number> __forceinline__ number __shfl_xor_sync(unsigned mask, number x, int distance) {
  unsigned long long bits = 0;
  memcpy(&bits, &x, sizeof x);
  memcpy(&x, meet_warp(mask, bits) + (lane_in_warp() ^ distance), sizeof x);
  return x;
}

inline unsigned __ballot_sync(unsigned mask, bool vote) {
  const unsigned long long *votes = meet_warp(mask, vote);
  unsigned ballot = 0;
  for (int lane = 0; lane < 32; lane++)
    ballot |= (votes[lane] == 1 && mask >> lane & 1) << lane;
  return ballot;
}

template <class number> number atomicAdd(number *at, number x) {
  return (*at += x) - x;
}
inline void atomicMax(unsigned long long *at, unsigned long long x) {
  *at = *at > x ? *at : x;
}
template <class number> number __ldg(const number *at) {
  return *at;
}
inline int __popc(unsigned x) {
  return __builtin_popcount(x);
}
#define sinpif(x) (float)sin(M_PI *(x))
