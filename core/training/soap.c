#include "training/soap.h"

#include <stdlib.h>

enum {
  WARM_STEPS = 100, /* until then the covariances change fast */
  COVARIANCE_INTERVAL = 4,
  BASIS_INTERVAL = 100,
  BLOCK_COLUMNS = 128 /* a band is cut into blocks, since the cost of a weight goes with its block's sides */
};
#define COVARIANCE_MEMORY 0.96f

static int count_pieces(int size, int most) {
  return (size + most - 1) / most;
}
static int piece_start(int size, int most, int piece) {
  return size * piece / count_pieces(size, most);
}
static size_t state_size(size_t rows, size_t columns) {
  return 2 * (rows * rows + columns * columns);
}

int cut_into_bands(arena *a, const mlip_potential *p, const mlip_optimiser *settings, band **bands) {
  const int most_rows = p->graph->n_weights < 200000 ? 256 : 128;
  band next = {0};
  int n = 0;
  for (int k = 0; k < p->n_parameters; k++) {
    const mlip_parameter matrix = mlip_parameter_at(p, k);
    for (int piece = 0; piece < count_pieces(matrix.rows, most_rows); piece++) {
      next.rows = (int)((long)matrix.rows * (piece + 1) / count_pieces(matrix.rows, most_rows) -
                        (long)matrix.rows * piece / count_pieces(matrix.rows, most_rows));
      next.columns = matrix.columns;
      next.rotates =
          !settings->adam && !(settings->frozen && settings->frozen[k]) && next.rows > 1 && next.columns > 1;
      GROW(a, *bands, n + 2)[n] = next;
      n++;
      next.offset += (size_t)next.rows * next.columns;
      for (int block = 0; next.rotates && block < count_pieces(next.columns, BLOCK_COLUMNS); block++)
        next.state += state_size(next.rows, piece_start(next.columns, BLOCK_COLUMNS, block + 1) -
                                                piece_start(next.columns, BLOCK_COLUMNS, block));
    }
  }
  (*bands)[n] = next;
  return n;
}

typedef struct {
  size_t offset;
  int rows, columns, stride;
  eigenproblem sides[2]; /* the covariances of its rows and of its columns */
} block;

struct soap {
  arena *arena;
  const algebra *device;
  engine *engine;
  real *state, *work;
  int n_blocks;
  block *blocks;
  eigenproblem *sides;
  /* By block. */
  product_pair *covariances, *gradient_in, *gradient_out, *momentum_in, *momentum_out;
};

/* In place: x becomes L x Rᵀ or, `back`, Lᵀ x R. */
static product_pair *rotations(soap *s, real *array, bool back) {
  product_pair *pairs = NEW(s->arena, product_pair, s->n_blocks);
  for (int k = 0; k < s->n_blocks; k++) {
    const block *b = &s->blocks[k];
    const int m = b->rows, n = b->columns;
    real *x = array + b->offset, *work = s->work + b->offset;
    pairs[k][0] =
        (matrix_product){m, n, m, b->sides[0].vectors, x, back, false, work, 0, {m, b->stride, b->stride}};
    pairs[k][1] =
        (matrix_product){m, n, n, work, b->sides[1].vectors, false, !back, x, 0, {b->stride, n, b->stride}};
  }
  return pairs;
}

static void list_products(soap *s, const update *u) {
  s->covariances = NEW(s->arena, product_pair, s->n_blocks);
  s->sides = NEW(s->arena, eigenproblem, 2 * s->n_blocks);
  for (int k = 0; k < s->n_blocks; k++) {
    const block *b = &s->blocks[k];
    const real *g = u->gradient + b->offset;
    for (int side = 0; side < 2; side++) {
      const eigenproblem *own = &b->sides[side];
      s->sides[2 * k + side] = *own;
      s->covariances[k][side] = (matrix_product){own->n,
                                                 own->n,
                                                 b->sides[!side].n,
                                                 g,
                                                 g,
                                                 side,
                                                 !side,
                                                 own->matrix,
                                                 COVARIANCE_MEMORY,
                                                 {b->stride, b->stride, own->n}};
    }
  }
  s->gradient_in = rotations(s, u->gradient, false);
  s->gradient_out = rotations(s, u->gradient, true);
  s->momentum_in = rotations(s, u->momentum, false);
  s->momentum_out = rotations(s, u->momentum, true);
}

/* The costliest come first, so that threads finish together. */
static int by_falling_cost(const void *first, const void *second) {
  const block *a = first, *b = second;
  long difference = (long)b->rows * b->columns * (b->rows + b->columns) -
                    (long)a->rows * a->columns * (a->rows + a->columns);
  return difference ? (difference > 0) - (difference < 0) : (a->offset > b->offset) - (a->offset < b->offset);
}

soap *soap_new(arena *a, const band *first, const band *end, const algebra *device, engine *e,
               const update *u) {
  soap *s = NEW(a, soap, 1);
  const size_t size = end->state - first->state;
  *s = (soap){a, device, e, device->allocate(e, size * sizeof(real)),
              .work = device->allocate(e, size ? u->n * sizeof(real) : 0)};
  arena *temporary = arena_temporary(a);
  real *identities = NEW(temporary, real, size), *next = s->state;
  for (const band *own = first; own < end; own++)
    for (int piece = 0; own->rotates && piece < count_pieces(own->columns, BLOCK_COLUMNS); piece++) {
      const int column = piece_start(own->columns, BLOCK_COLUMNS, piece);
      block *b = &GROW(a, s->blocks, s->n_blocks + 1)[s->n_blocks];
      s->n_blocks++;
      *b = (block){own->offset - first->offset + column,
                   own->rows,
                   piece_start(own->columns, BLOCK_COLUMNS, piece + 1) - column,
                   own->columns,
                   {{0}}};
      for (int side = 0; side < 2; side++) {
        const int n = side ? b->columns : b->rows;
        b->sides[side] = (eigenproblem){n, next, next + n * n};
        for (int k = 0; k < n; k++)
          identities[b->sides[side].vectors - s->state + k * n + k] = 1;
        next += 2 * n * n;
      }
    }
  device->copy(e, s->state, identities, size * sizeof(real));
  arena_free(temporary);
  if (s->n_blocks)
    qsort(s->blocks, s->n_blocks, sizeof *s->blocks, by_falling_cost);
  list_products(s, u);
  return s;
}

real *soap_state(const soap *s) {
  return s->state;
}

void soap_enter(const soap *s, long step) {
  const algebra *d = s->device;
  if (!s->n_blocks)
    return;
  if (step < WARM_STEPS || step % COVARIANCE_INTERVAL == 0)
    d->multiply(s->engine, s->covariances, s->n_blocks);
  /* Eigenvalues come sorted, so a direction keeps roughly its place, and its variance still applies. */
  if (step < WARM_STEPS ? !(step & (step - 1)) : step % BASIS_INTERVAL == 0) {
    d->multiply(s->engine, s->momentum_out, s->n_blocks);
    d->diagonalise(s->engine, s->sides, 2 * s->n_blocks);
    d->multiply(s->engine, s->momentum_in, s->n_blocks);
  }
  d->multiply(s->engine, s->gradient_in, s->n_blocks);
}

void soap_leave(const soap *s) {
  if (s->n_blocks)
    s->device->multiply(s->engine, s->gradient_out, s->n_blocks);
}
