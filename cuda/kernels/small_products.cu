/* The factors pass through shared memory in slices. Each sum runs over k in order, so a product does not
 * depend on what else is in the launch. */
#include "small_products.h"

#include "device.cuh"

constexpr int SLICE = 32;  /* values of k */
constexpr int PADDING = 4; /* spreads a slice's columns over the banks, and keeps its rows aligned */
static_assert(PATCH_ROWS * PATCH_COLUMNS == BLOCK * THREAD_SIDE * THREAD_SIDE, "threads must cover a patch");

/* One factor, as a function of k and of the product's row or column. */
struct factor {
  const real *values;
  int stride;
  bool runs_along_k; /* in memory */
  int first, end;    /* the patch's first row or column, and their count in the product */
};

/* Neighbouring threads read neighbouring addresses. What lies beyond the matrix is zero. */
template <int width>
DEVICE void load_slice(float (*slice)[width + PADDING], factor f, int first_k, int end_k) {
#pragma unroll
  for (int first_item = 0; first_item < SLICE * width; first_item += BLOCK) {
    const int item = first_item + threadIdx.y * blockDim.x + threadIdx.x;
    const int k = f.runs_along_k ? item % SLICE : item / width;
    const int place = f.runs_along_k ? item / SLICE : item % width;
    const int whole_k = first_k + k;
    const int whole_place = f.first + place;
    const int at = f.runs_along_k ? whole_place * f.stride + whole_k : whole_k * f.stride + whole_place;
    slice[k][place] = whole_k < end_k && whole_place < f.end ? __ldg(f.values + at) : 0;
  }
}

DEVICE void store_square(const matrix_product &p, int first_row, int first_column,
                         const float sums[THREAD_SIDE][THREAD_SIDE]) {
#pragma unroll
  for (int i = 0; i < THREAD_SIDE; i++) {
#pragma unroll
    for (int j = 0; j < THREAD_SIDE; j++) {
      if (first_row + i < p.m && first_column + j < p.n) {
        real *c = p.c + (first_row + i) * p.strides[2] + first_column + j;
        *c = p.keep != 0 ? sums[i][j] + p.keep * *c : sums[i][j];
      }
    }
  }
}

KERNEL(multiply_patches) {
  __shared__ __align__(16) float a_slice[SLICE][PATCH_ROWS + PADDING];
  __shared__ __align__(16) float b_slice[SLICE][PATCH_COLUMNS + PADDING];
  const product_patch patch = args.patches[blockIdx.x];
  const matrix_product &p = patch.product;
  const factor a = {p.a, p.strides[0], !p.transpose_a, patch.first_row, p.m};
  const factor b = {p.b, p.strides[1], p.transpose_b, patch.first_column, p.n};
  const int row = threadIdx.y * THREAD_SIDE;
  const int column = threadIdx.x * THREAD_SIDE;

  float sums[THREAD_SIDE][THREAD_SIDE] = {};
  for (int first_k = 0; first_k < p.k; first_k += SLICE) {
    load_slice<PATCH_ROWS>(a_slice, a, first_k, p.k);
    load_slice<PATCH_COLUMNS>(b_slice, b, first_k, p.k);
    __syncthreads();
#pragma unroll 8
    for (int k = 0; k < SLICE; k++) {
#pragma unroll
      for (int i = 0; i < THREAD_SIDE; i++) {
#pragma unroll
        for (int j = 0; j < THREAD_SIDE; j++)
          sums[i][j] += a_slice[k][row + i] * b_slice[k][column + j];
      }
    }
    __syncthreads();
  }
  store_square(p, patch.first_row + row, patch.first_column + column, sums);
}
