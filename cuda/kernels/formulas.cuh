/* What the generated loops and formulas call. Their blocks are one line of BLOCK threads. */
#pragma once
#include "device.cuh"

/* ---- Rows ---- */

struct span {
  int first, end, step;
};

template <int LANES> DEVICE int group_index() {
  return blockIdx.x * (BLOCK / LANES) + threadIdx.x / LANES;
}

/* Each group of lanes has its own `run` consecutive positions, of `count`. */
template <int LANES> DEVICE span group_span(int run, int count) {
  const int first = group_index<LANES>() * run;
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

/* ---- A thread's channels. Up to four are adjacent, and one instruction moves them if they are aligned.
 * Eight are two such quads, one SLAB apart. ---- */

template <int N> struct alignas((N < 4 ? N : 4) * sizeof(float)) pack {
  float at[N];
};

DEVICE pack<4> quad_of(const pack<8> &p, int half) {
  return {p.at[4 * half], p.at[4 * half + 1], p.at[4 * half + 2], p.at[4 * half + 3]};
}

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
  if constexpr (N == 8) {
    const pack<4> low = read<4, ALIGNED, READ_ONLY>(from);
    const pack<4> high = read<4, ALIGNED, READ_ONLY>(from + SLAB);
    return {low.at[0], low.at[1], low.at[2], low.at[3], high.at[0], high.at[1], high.at[2], high.at[3]};
  } else if constexpr (!ALIGNED) {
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
  if constexpr (N == 8) {
    put<4, ALIGNED, false>(to, quad_of(values, 0));
    put<4, ALIGNED, false>(to + SLAB, quad_of(values, 1));
  } else if constexpr (ALIGNED) {
    *reinterpret_cast<pack<N> *>(to) = values;
  } else {
#pragma unroll
    for (int k = 0; k < N; k++)
      to[k] = values.at[k];
  }
}

/* ---- Sums. All lanes of a group must take part. ---- */

/* A thread's share of a sum over the channels, and where the sum goes. */
struct share {
  float value;
  float *to;
  bool add;
};

template <int LANES, int STEP> DEVICE float sum_over_lanes(float x) {
#pragma unroll
  for (int step = STEP; step > 0; step /= 2)
    x += __shfl_xor_sync(lanes_mask<LANES>(), x, step);
  return x;
}

/* While there are several sums, each half of the lanes goes on with half of them. So N sums take little more
 * than N shuffles, and one store. A sum without a place is only there to make N a power of two. */
template <int LANES, int STEP = LANES / 2, int N> DEVICE void put_sums(const share (&shares)[N]) {
  if constexpr (N > 1) {
    const bool is_upper = threadIdx.x & STEP;
    share kept[N / 2];
#pragma unroll
    for (int k = 0; k < N / 2; k++) {
      const share low = shares[k];
      const share high = shares[k + N / 2];
      const float other = __shfl_xor_sync(lanes_mask<LANES>(), is_upper ? low.value : high.value, STEP);
      kept[k] = {(is_upper ? high.value : low.value) + other, is_upper ? high.to : low.to,
                 is_upper ? high.add : low.add};
    }
    put_sums<LANES, STEP / 2>(kept);
  } else {
    const float sum = sum_over_lanes<LANES, STEP>(shares[0].value);
    float *to = shares[0].to;
    constexpr int HOLDERS = STEP > 0 ? 2 * STEP : 1; /* lanes that now have this sum */
    if (threadIdx.x % HOLDERS == 0 && to)
      *to = shares[0].add ? *to + sum : sum;
  }
}

template <int LANES> DEVICE void scatter_sum(fixed *to, float x, faults *found) {
  const float sum = sum_over_lanes<LANES, LANES / 2>(x);
  if (threadIdx.x % LANES == 0)
    accumulate(to, sum, found);
}

template <int N> DEVICE pack<N> *thread_packs() {
  __shared__ pack<N> packs[BLOCK];
  return packs;
}

/* Adds a group's slab to a row of accumulators. The cache serves atomic additions by sectors of 32 bytes, so
 * the values are first dealt out again, to have adjacent lanes add to adjacent channels. */
template <int N, int LANES, int CHANNELS>
DEVICE void scatter_adjacent(fixed *row, int slab, pack<N> values, faults *found) {
  const int lane = threadIdx.x % LANES;
  if constexpr (N > 1) {
    __syncwarp(lanes_mask<LANES>());
    thread_packs<N>()[threadIdx.x] = values;
    __syncwarp(lanes_mask<LANES>());
    const float *group = reinterpret_cast<const float *>(thread_packs<N>() + threadIdx.x - lane);
#pragma unroll
    for (int k = 0; k < N; k++)
      values.at[k] = group[k * LANES + lane];
  }
  float size = 0;
#pragma unroll
  for (int k = 0; k < N; k++)
    size += fabsf(values.at[k]);
  const int first = slab * N * LANES + lane;
  const int end = CHANNELS % (N * LANES) ? CHANNELS - first : N * LANES;
  if (size < SMALL_TERM) {
#pragma unroll
    for (int k = 0; k < N; k++)
      if (k * LANES < end)
        accumulate_small(row + first + k * LANES, values.at[k]);
  } else {
#pragma unroll
    for (int k = 0; k < N; k++)
      if (k * LANES < end)
        accumulate(row + first + k * LANES, values.at[k], found);
  }
}

template <int N, int LANES, int CHANNELS>
DEVICE void scatter(fixed *row, int slab, pack<N> values, faults *found) {
  if constexpr (N == 8) {
    scatter_adjacent<4, LANES, CHANNELS>(row, 2 * slab, quad_of(values, 0), found);
    scatter_adjacent<4, LANES, CHANNELS>(row, 2 * slab + 1, quad_of(values, 1), found);
  } else {
    scatter_adjacent<N, LANES, CHANNELS>(row, slab, values, found);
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
