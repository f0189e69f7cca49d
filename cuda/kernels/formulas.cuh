/* What the generated loops and formulas call. Their blocks are one line of BLOCK threads. */
#pragma once
#include "device.cuh"

/* ---- Rows ---- */

struct span {
  int first, end, step;
};

/* Each group of lanes has its own `run` consecutive positions, of `count`. */
template <int LANES> DEVICE span group_span(int run, int count) {
  const int first = (blockIdx.x * (BLOCK / LANES) + threadIdx.x / LANES) * run;
  return {first, first + run < count ? first + run : count, 1};
}

/* The block has them, and its groups take turns. */
template <int LANES> DEVICE span block_span(int run, int count) {
  const int first = blockIdx.x * run;
  return {first + (int)threadIdx.x / LANES, first + run < count ? first + run : count, BLOCK / LANES};
}

template <int LANES> DEVICE unsigned lanes_mask() {
  return ~0u >> (WARP - LANES) << (threadIdx.x % WARP / LANES * LANES);
}

/* ---- A thread's adjacent channels. If they are aligned, one instruction moves them. ---- */

template <int N> struct alignas(N * sizeof(float)) pack {
  float at[N];
};

DEVICE pack<1> read_only(const pack<1> *from) {
  return {__ldg(from->at)};
}

DEVICE pack<2> read_only(const pack<2> *from) {
  const float2 v = __ldg(reinterpret_cast<const float2 *>(from));
  return {v.x, v.y};
}

DEVICE pack<4> read_only(const pack<4> *from) {
  const float4 v = __ldg(reinterpret_cast<const float4 *>(from));
  return {v.x, v.y, v.z, v.w};
}

template <int N, bool ALIGNED, bool READ_ONLY> DEVICE pack<N> read(const float *from) {
  if constexpr (!ALIGNED) {
    pack<N> values;
#pragma unroll
    for (int k = 0; k < N; k++)
      values.at[k] = READ_ONLY ? __ldg(from + k) : from[k];
    return values;
  } else if constexpr (READ_ONLY) {
    return read_only(reinterpret_cast<const pack<N> *>(from));
  } else {
    return *reinterpret_cast<const pack<N> *>(from);
  }
}

template <int N, bool ALIGNED, bool ADD> DEVICE void put(float *to, pack<N> values) {
  if constexpr (ADD) {
    const pack<N> old = read<N, ALIGNED, false>(to);
#pragma unroll
    for (int k = 0; k < N; k++)
      values.at[k] += old.at[k];
  }
  if constexpr (ALIGNED) {
    *reinterpret_cast<pack<N> *>(to) = values;
  } else {
#pragma unroll
    for (int k = 0; k < N; k++)
      to[k] = values.at[k];
  }
}

/* ---- Sums. All lanes of a group must take part. ---- */

DEVICE void put_one(float *to, float x, bool add, faults *) {
  *to = add ? *to + x : x;
}

DEVICE void put_one(fixed *to, float x, bool, faults *found) {
  accumulate(to, x, found);
}

template <int LANES, class number> DEVICE void put_sum(number *to, float x, bool add, faults *found) {
#pragma unroll
  for (int step = LANES / 2; step > 0; step /= 2)
    x += __shfl_xor_sync(lanes_mask<LANES>(), x, step);
  if (threadIdx.x % LANES == 0)
    put_one(to, x, add, found);
}

template <int N> DEVICE pack<N> *thread_packs() {
  __shared__ pack<N> packs[BLOCK];
  return packs;
}

/* Adds a group's slab to a row of accumulators. The cache serves atomic additions by sectors of 32 bytes, so
 * the values are first dealt out again, to have adjacent lanes add to adjacent channels. */
template <int N, int LANES, int CHANNELS>
DEVICE void scatter(fixed *row, int slab, pack<N> values, faults *found) {
  const int lane = threadIdx.x % LANES;
  const float *dealt = values.at;
  if constexpr (N > 1) {
    __syncwarp(lanes_mask<LANES>());
    thread_packs<N>()[threadIdx.x] = values;
    __syncwarp(lanes_mask<LANES>());
    dealt = reinterpret_cast<const float *>(thread_packs<N>() + threadIdx.x - lane) + lane;
  }
#pragma unroll
  for (int k = 0; k < N; k++) {
    const int channel = (slab * N + k) * LANES + lane;
    if (CHANNELS % (N * LANES) == 0 || channel < CHANNELS)
      accumulate(row + channel, dealt[k * LANES], found);
  }
}

/* Empties an accumulator. */
DEVICE float take(fixed *sum) {
  const float value = to_real(*sum);
  *sum = 0;
  return value;
}

/* ---- The functions of formulas ---- */

DEVICE float inverse(float x) {
  return 1 / x;
}

/* Within the CPU's bounds, which keep 1 / (1 + exp x) and its derivative finite. NaN stays. */
DEVICE float exponential(float x) {
  constexpr float BOUND = 80;
  return expf(fabsf(x) > BOUND ? copysignf(BOUND, x) : x);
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

/* OP_INDEX. NaN gives 0. */
DEVICE int whole_part(float x, int limit) {
  return (int)fminf(ramp(x), (float)limit);
}
