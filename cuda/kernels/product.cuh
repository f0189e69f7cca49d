/* OP_LINEAR on a block's atoms: y[atom][m] = x[atom][m] · w, for each component m. Each component is a row of
 * the product. Tiles of x and w pass through shared memory, and a thread makes four columns of a few rows.
 * The sum over k is always in rising order, so an atom's result does not depend on the others. */
#pragma once
#include "formulas.cuh"

enum {
  DEPTH = 16,         /* of a tile, along k */
  QUADS = DEPTH / 4,  /* packs of four in that */
  MOST_COLUMNS = 128, /* of a tile */
  MOST_ROWS = 5 * BLOCK / QUADS,
  MOST_THREAD_ROWS = 12
};

/* Spare packs at the end of each row spread a column over the banks. */
struct product_tiles {
  pack<4> x[MOST_ROWS][QUADS + 1];
  pack<4> w[QUADS][MOST_COLUMNS + 2]; /* four values of k in each row */

  DEVICE pack<4> &weights(unsigned k, unsigned column_quad) {
    return w[k / 4][k % 4 * (MOST_COLUMNS / 4) + column_quad];
  }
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

  DEVICE float *row_of(features f, unsigned row) const {
    const int position = first + row / dim;
    const long long atom = order ? __ldg(order + position) : position;
    return f.values + atom * f.stride + row % dim * f.channels;
  }

  /* A thread's pieces of a tile, on their way to shared memory. */
  static constexpr int X_PIECES = (ROWS * QUADS + BLOCK - 1) / BLOCK;
  static constexpr int W_PIECES = (DEPTH * ACROSS + BLOCK - 1) / BLOCK;
  struct pieces {
    pack<4> x[X_PIECES], w[W_PIECES];
  };

  /* A piece runs along the matrix's lines in memory, which are its columns if it is transposed. */
  DEVICE pack<4> fetch_weights(unsigned piece, int first_k, int first_column) const {
    if (w.is_transposed) {
      const int column = first_column + piece / QUADS;
      const int length = y.channels % COLUMNS == 0 || column < y.channels ? x.channels : 0;
      return read_four(w.values + column * x.channels, first_k + piece % QUADS * 4, length, w.is_aligned);
    }
    const int k = first_k + piece / ACROSS;
    const int length = x.channels % DEPTH == 0 || k < x.channels ? y.channels : 0;
    return read_four(w.values + k * y.channels, first_column + piece % ACROSS * 4, length, w.is_aligned);
  }

  DEVICE void fetch(pieces &next, const float *const (&inputs)[X_PIECES], int first_k,
                    int first_column) const {
#pragma unroll
    for (int i = 0; i < X_PIECES; i++)
      next.x[i] = read_four(inputs[i], first_k + threadIdx.x % QUADS * 4, x.channels, x.is_aligned);
#pragma unroll
    for (int i = 0; i < W_PIECES; i++)
      next.w[i] = fetch_weights((i * BLOCK + threadIdx.x) % (DEPTH * ACROSS), first_k, first_column);
  }

  DEVICE void deposit(const pieces &next) const {
#pragma unroll
    for (int i = 0; i < X_PIECES; i++)
      tiles.x[(i * BLOCK + threadIdx.x) / QUADS][threadIdx.x % QUADS] = next.x[i];
#pragma unroll
    for (int i = 0; i < W_PIECES; i++) {
      const unsigned piece = i * BLOCK + threadIdx.x;
      if (DEPTH * ACROSS < BLOCK && piece >= DEPTH * ACROSS)
        break;
      if (!w.is_transposed) {
        tiles.weights(piece / ACROSS, piece % ACROSS) = next.w[i];
        continue;
      }
      const unsigned column = piece / QUADS;
#pragma unroll
      for (int j = 0; j < 4; j++)
        tiles.weights(piece % QUADS * 4 + j, column / 4).at[column % 4] = next.w[i].at[j];
    }
  }

  DEVICE void add_tile(pack<4> (&sums)[THREAD_ROWS]) const {
#pragma unroll 2
    for (int quad = 0; quad < QUADS; quad++) {
      pack<4> weights[4];
#pragma unroll
      for (int k = 0; k < 4; k++)
        weights[k] = tiles.weights(4 * quad + k, threadIdx.x % ACROSS);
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

  /* The next pieces are fetched while the present tile is multiplied. Rows beyond the last repeat it. */
  DEVICE void make_tile(int first_row, int first_column) const {
    const int last_row = (end - first) * dim - 1;
    const float *inputs[X_PIECES];
#pragma unroll
    for (int i = 0; i < X_PIECES; i++)
      inputs[i] = row_of(x, min(first_row + (int)(i * BLOCK + threadIdx.x) / QUADS, last_row));
    pack<4> sums[THREAD_ROWS] = {};
    pieces next;
    fetch(next, inputs, 0, first_column);
#pragma unroll 1
    for (int next_k = DEPTH; next_k < x.channels + DEPTH; next_k += DEPTH) {
      deposit(next);
      __syncthreads();
      if (next_k < x.channels)
        fetch(next, inputs, next_k, first_column);
      add_tile(sums);
      __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < THREAD_ROWS; i++) {
      const int row = first_row + i * DOWN + threadIdx.x / ACROSS;
      if (row <= last_row)
        put_four(row_of(y, row), first_column + threadIdx.x % ACROSS * 4, y.channels, y.is_aligned, add,
                 sums[i]);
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

/* The tallest tile that divides a full block's rows. */
__device__ constexpr int thread_rows(int columns, int dim) {
  const int down = BLOCK / (columns / 4);
  int rows = MOST_THREAD_ROWS;
  while (rows * down > MOST_ROWS || dim * MOST_ATOMS % (rows * down))
    rows--;
  return rows;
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
