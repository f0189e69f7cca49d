/* OP_LINEAR on a block's atoms: y[atom][m] = x[atom][m] · w, for each component m. Each component is a row of
 * the product. Tiles of x and w pass through shared memory, and a thread makes four columns of a few rows.
 * The sum over k is always in rising order, so an atom's result does not depend on the others. */
#pragma once
#include "formulas.cuh"

enum {
  DEPTH = 16,         /* of a tile, along k */
  QUADS = DEPTH / 4,  /* packs of four in that */
  MOST_COLUMNS = 128, /* of a tile */
  MOST_ROWS = 128,
  MOST_THREAD_ROWS = 8
};

/* A spare pack in each row spreads a column over the banks. */
struct product_tiles {
  pack<4> x[MOST_ROWS][QUADS + 1];
  pack<4> w[DEPTH][MOST_COLUMNS / 4 + 1];
};

struct features {
  float *values;
  int stride, channels;
  bool is_aligned;
};

struct matrix {
  const float *values;
  bool is_transposed, is_aligned;
};

/* The values of a line from `first` on, and zeros from `end` on. */
DEVICE pack<4> read_four(const float *line, int first, int end, bool is_aligned) {
  pack<4> values = {};
  if (is_aligned)
    return first < end ? read<4, true, false>(line + first) : values;
#pragma unroll
  for (int k = 0; k < 4; k++)
    if (first + k < end)
      values.at[k] = line[first + k];
  return values;
}

DEVICE void put_four(float *line, int first, int end, bool is_aligned, bool add, pack<4> values) {
  if (add) {
    const pack<4> old = read_four(line, first, end, is_aligned);
#pragma unroll
    for (int k = 0; k < 4; k++)
      values.at[k] += old.at[k];
  }
  if (is_aligned) {
    if (first < end)
      put<4, true, false>(line + first, values);
    return;
  }
#pragma unroll
  for (int k = 0; k < 4; k++)
    if (first + k < end)
      line[first + k] = values.at[k];
}

/* The product of the atoms at the positions [first, end) of `order` with one matrix. */
template <int COLUMNS, int THREAD_ROWS> struct product {
  static constexpr int ACROSS = COLUMNS / 4; /* threads */
  static constexpr int DOWN = BLOCK / ACROSS;
  static constexpr int ROWS = DOWN * THREAD_ROWS;

  product_tiles &tiles;
  const int *order;
  int first, end, dim;
  features x;
  matrix w;
  features y;
  bool add;

  /* Where a row of the product starts, or null beyond the last. */
  DEVICE float *row_of(features f, int row) const {
    const int position = first + row / dim;
    if (position >= end)
      return nullptr;
    const long long atom = order ? __ldg(order + position) : position;
    return f.values + atom * f.stride + row % dim * f.channels;
  }

  DEVICE void stage_matrix(int first_k, int first_column) const {
#pragma unroll
    for (int turn = 0; turn < (DEPTH * ACROSS + BLOCK - 1) / BLOCK; turn++) {
      const int piece = turn * BLOCK + threadIdx.x;
      if (piece >= DEPTH * ACROSS)
        break;
      if (w.is_transposed) {
        const int column = piece / QUADS;
        const int k = piece % QUADS * 4;
        const int length = first_column + column < y.channels ? x.channels : 0;
        const pack<4> values =
            read_four(w.values + (first_column + column) * x.channels, first_k + k, length, w.is_aligned);
#pragma unroll
        for (int j = 0; j < 4; j++)
          tiles.w[k + j][column / 4].at[column % 4] = values.at[j];
      } else {
        const int k = piece / ACROSS;
        const int length = first_k + k < x.channels ? y.channels : 0;
        tiles.w[k][piece % ACROSS] = read_four(w.values + (first_k + k) * y.channels,
                                               first_column + piece % ACROSS * 4, length, w.is_aligned);
      }
    }
  }

  DEVICE void add_tile(pack<4> (&sums)[THREAD_ROWS]) const {
#pragma unroll 1
    for (int quad = 0; quad < QUADS; quad++) {
      pack<4> weights[4];
#pragma unroll
      for (int k = 0; k < 4; k++)
        weights[k] = tiles.w[4 * quad + k][threadIdx.x % ACROSS];
#pragma unroll
      for (int i = 0; i < THREAD_ROWS; i++) {
        const pack<4> inputs = tiles.x[i * DOWN + threadIdx.x / ACROSS][quad];
#pragma unroll
        for (int k = 0; k < 4; k++)
#pragma unroll
          for (int j = 0; j < 4; j++)
            sums[i].at[j] += inputs.at[k] * weights[k].at[j];
      }
    }
  }

  DEVICE void make_tile(int first_row, int first_column) const {
    constexpr int TURNS = ROWS * QUADS / BLOCK;
    const float *inputs[TURNS];
#pragma unroll
    for (int turn = 0; turn < TURNS; turn++)
      inputs[turn] = row_of(x, first_row + (turn * BLOCK + threadIdx.x) / QUADS);
    pack<4> sums[THREAD_ROWS] = {};
#pragma unroll 1
    for (int first_k = 0; first_k < x.channels; first_k += DEPTH) {
      const int quad = threadIdx.x % QUADS;
#pragma unroll
      for (int turn = 0; turn < TURNS; turn++)
        tiles.x[(turn * BLOCK + threadIdx.x) / QUADS][quad] =
            read_four(inputs[turn], first_k + 4 * quad, inputs[turn] ? x.channels : 0, x.is_aligned);
      stage_matrix(first_k, first_column);
      __syncthreads();
      add_tile(sums);
      __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < THREAD_ROWS; i++) {
      float *output = row_of(y, first_row + i * DOWN + threadIdx.x / ACROSS);
      if (output)
        put_four(output, first_column + threadIdx.x % ACROSS * 4, y.channels, y.is_aligned, add, sums[i]);
    }
  }

  __device__ void run() const {
#pragma unroll 1
    for (int row = 0; row < (end - first) * dim; row += ROWS)
#pragma unroll 1
      for (int column = 0; column < y.channels; column += COLUMNS)
        make_tile(row, column);
  }
};

/* The widest tile that wastes at most a quarter of its columns. */
__device__ constexpr int tile_columns(int n_out) {
  int columns = MOST_COLUMNS;
  while (columns > 16 && 4 * ((n_out + columns - 1) / columns * columns) > 5 * n_out)
    columns /= 2;
  return columns;
}

/* A full block has MOST_ATOMS × dim rows, and dim is odd, so a taller tile wastes rows unless there are many.
 */
__device__ constexpr int thread_rows(int columns, int dim) {
  const int down = BLOCK / (columns / 4);
  int rows = MOST_ATOMS;
  while (2 * rows <= MOST_ROWS && 2 * rows / down <= MOST_THREAD_ROWS &&
         3 * ((dim * MOST_ATOMS + 2 * rows - 1) / (2 * rows) * 2 * rows) <= 4 * dim * MOST_ATOMS)
    rows *= 2;
  return rows / down;
}

/* With `element`, each has its own matrix, and the atoms come sorted by it. */
template <int N_OUT, int DIM>
DEVICE void multiply_atoms(product_tiles &tiles, span atoms, const int *order, const int *element, features x,
                           matrix w, features y, bool add) {
  constexpr int COLUMNS = tile_columns(N_OUT);
  product<COLUMNS, thread_rows(COLUMNS, DIM)> part = {tiles, order, atoms.first, atoms.end, DIM,
                                                      x,     w,     y,           add};
#pragma unroll 1
  for (; part.first < atoms.end; part.first = part.end) {
    if (element) {
      const int own = __ldg(element + (order ? __ldg(order + part.first) : part.first));
      part.w.values = w.values + (long long)own * x.channels * N_OUT;
      part.end = end_of_key(element, order, part.first, atoms.end, own);
    }
    part.run();
  }
}
