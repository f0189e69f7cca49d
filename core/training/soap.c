/* Cuts the weight matrices into blocks, and lists the products that the device runs on them in each step. For
 * a block's gradient G, the covariances are running sums of G Gᵀ and Gᵀ G. With their eigenvectors as the
 * rows of L and R, Adam works on L G Rᵀ. */
#include "training/soap.h"

#include <stdlib.h>

enum {
  WARM_STEPS = 100, /* until then the covariances change fast */
  COVARIANCE_INTERVAL = 4,
  BASIS_INTERVAL = 100
};
#define COVARIANCE_MEMORY 0.96f

/* A slice is cut into blocks, since the cost of a weight goes with its block's sides. */
enum { BLOCK_COLUMNS = 128, BLOCK_ROWS = 128, SMALL_MODEL_BLOCK_ROWS = 256, SMALL_MODEL_WEIGHTS = 200000 };

/* ---- Cutting `size` things into even pieces of at most `most` ---- */

static int count_pieces(int size, int most) {
  return (size + most - 1) / most;
}

static int piece_start(int size, int most, int piece) {
  return (int)((long)size * piece / count_pieces(size, most));
}

static int piece_size(int size, int most, int piece) {
  return piece_start(size, most, piece + 1) - piece_start(size, most, piece);
}

/* ---- Slices ---- */

static int count_blocks(const slice *s) {
  return s->rotates ? count_pieces(s->columns, BLOCK_COLUMNS) : 0;
}

/* Each side of each block has a covariance, and as many values for its eigenvectors. */
static size_t state_size(const slice *s) {
  const size_t rows = s->rows;
  size_t size = 0;
  for (int k = 0; k < count_blocks(s); k++) {
    const size_t columns = piece_size(s->columns, BLOCK_COLUMNS, k);
    size += 2 * (rows * rows + columns * columns);
  }
  return size;
}

int cut_into_slices(arena *a, const mlip_potential *p, const mlip_optimiser *settings, slice **slices) {
  const int most_rows = p->graph->n_weights < SMALL_MODEL_WEIGHTS ? SMALL_MODEL_BLOCK_ROWS : BLOCK_ROWS;
  slice next = {0};
  int n = 0;
  for (int k = 0; k < p->n_parameters; k++) {
    const mlip_parameter matrix = mlip_parameter_at(p, k);
    for (int piece = 0; piece < count_pieces(matrix.rows, most_rows); piece++) {
      next.rows = piece_size(matrix.rows, most_rows, piece);
      next.columns = matrix.columns;
      next.rotates = !settings->adam && !is_frozen(settings, k) && next.rows > 1 && next.columns > 1;
      GROW(a, *slices, n + 1);
      (*slices)[n] = next;
      n++;
      next.offset += (size_t)next.rows * next.columns;
      next.state += state_size(&next);
    }
  }
  GROW(a, *slices, n + 1);
  (*slices)[n] = (slice){.offset = next.offset, .state = next.state};
  return n;
}

/* ---- Blocks ---- */

enum { ROW_SIDE, COLUMN_SIDE, N_SIDES };

typedef struct {
  size_t offset; /* in the arrays of the update */
  int rows, columns, stride;
  eigenproblem sides[N_SIDES];
} block;

struct soap {
  arena *arena;
  const algebra *device;
  engine *engine;
  real *state;
  real *work; /* laid out like the gradient */
  int n_blocks;
  block *blocks;
  eigenproblem *sides; /* of all blocks */
  /* By block. "In" is into the eigenbases. */
  product_pair *covariances, *gradient_in, *gradient_out, *momentum_in, *momentum_out;
};

/* Takes the next part of the state. */
static eigenproblem new_side(int n, real **unused) {
  const eigenproblem side = {.n = n, .matrix = *unused, .vectors = *unused + n * n};
  *unused += 2 * n * n;
  return side;
}

static void cut_into_blocks(soap *s, const slice *first, const slice *end) {
  real *unused = s->state;
  for (const slice *own = first; own < end; own++) {
    for (int k = 0; k < count_blocks(own); k++) {
      block b = {.offset = own->offset - first->offset + piece_start(own->columns, BLOCK_COLUMNS, k),
                 .rows = own->rows,
                 .columns = piece_size(own->columns, BLOCK_COLUMNS, k),
                 .stride = own->columns};
      b.sides[ROW_SIDE] = new_side(b.rows, &unused);
      b.sides[COLUMN_SIDE] = new_side(b.columns, &unused);
      GROW(s->arena, s->blocks, s->n_blocks + 1);
      s->blocks[s->n_blocks] = b;
      s->n_blocks++;
    }
  }
}

static long cost_of(const block *b) {
  return (long)b->rows * b->columns * (b->rows + b->columns);
}

/* The costliest come first, so that threads finish together. */
static int by_falling_cost(const void *first, const void *second) {
  const block *a = first;
  const block *b = second;
  if (cost_of(a) != cost_of(b))
    return cost_of(a) > cost_of(b) ? -1 : 1;
  return (a->offset > b->offset) - (a->offset < b->offset);
}

static void list_sides(soap *s) {
  s->sides = NEW(s->arena, eigenproblem, s->n_blocks * N_SIDES);
  for (int k = 0; k < s->n_blocks; k++)
    for (int side = 0; side < N_SIDES; side++)
      s->sides[k * N_SIDES + side] = s->blocks[k].sides[side];
}

/* The covariances start as zero, and the bases as the identity. */
static void reset_state(const soap *s, size_t size) {
  arena *temporary = arena_temporary(s->arena);
  real *on_host = NEW(temporary, real, size);
  for (int k = 0; k < s->n_blocks * N_SIDES; k++) {
    const eigenproblem *side = &s->sides[k];
    real *vectors = on_host + (side->vectors - s->state);
    for (int i = 0; i < side->n; i++)
      vectors[i * side->n + i] = 1;
  }
  s->device->copy(s->engine, s->state, on_host, size * sizeof(real));
  arena_free(temporary);
}

static product_pair *list_covariances(const soap *s, const real *gradient) {
  product_pair *pairs = NEW(s->arena, product_pair, s->n_blocks);
  for (int k = 0; k < s->n_blocks; k++) {
    const block *b = &s->blocks[k];
    for (int side = 0; side < N_SIDES; side++) {
      const eigenproblem *own = &b->sides[side];
      pairs[k][side] = (matrix_product){.m = own->n,
                                        .n = own->n,
                                        .k = side == ROW_SIDE ? b->columns : b->rows,
                                        .a = gradient + b->offset,
                                        .b = gradient + b->offset,
                                        .transpose_a = side == COLUMN_SIDE,
                                        .transpose_b = side == ROW_SIDE,
                                        .c = own->matrix,
                                        .keep = COVARIANCE_MEMORY,
                                        .strides = {b->stride, b->stride, own->n}};
    }
  }
  return pairs;
}

typedef enum { INTO_BASES, OUT_OF_BASES } direction;

/* In place, each block x of the array becomes L x Rᵀ on its way in, and Lᵀ x R on its way out. */
static product_pair *list_rotations(const soap *s, real *array, direction way) {
  product_pair *pairs = NEW(s->arena, product_pair, s->n_blocks);
  for (int k = 0; k < s->n_blocks; k++) {
    const block *b = &s->blocks[k];
    real *x = array + b->offset;
    real *work = s->work + b->offset;
    pairs[k][0] = (matrix_product){.m = b->rows,
                                   .n = b->columns,
                                   .k = b->rows,
                                   .a = b->sides[ROW_SIDE].vectors,
                                   .b = x,
                                   .transpose_a = way == OUT_OF_BASES,
                                   .c = work,
                                   .strides = {b->rows, b->stride, b->stride}};
    pairs[k][1] = (matrix_product){.m = b->rows,
                                   .n = b->columns,
                                   .k = b->columns,
                                   .a = work,
                                   .b = b->sides[COLUMN_SIDE].vectors,
                                   .transpose_b = way == INTO_BASES,
                                   .c = x,
                                   .strides = {b->stride, b->columns, b->stride}};
  }
  return pairs;
}

soap *soap_new(arena *a, const slice *first, const slice *end, const algebra *device, engine *e,
               const update *u) {
  const size_t size = end->state - first->state;
  soap *s = NEW(a, soap, 1);
  *s = (soap){.arena = a, .device = device, .engine = e};
  s->state = device->allocate(e, size * sizeof(real));
  s->work = device->allocate(e, size ? u->n * sizeof(real) : 0);
  cut_into_blocks(s, first, end);
  if (s->n_blocks)
    qsort(s->blocks, s->n_blocks, sizeof *s->blocks, by_falling_cost);
  list_sides(s);
  reset_state(s, size);
  s->covariances = list_covariances(s, u->gradient);
  s->gradient_in = list_rotations(s, u->gradient, INTO_BASES);
  s->gradient_out = list_rotations(s, u->gradient, OUT_OF_BASES);
  s->momentum_in = list_rotations(s, u->momentum, INTO_BASES);
  s->momentum_out = list_rotations(s, u->momentum, OUT_OF_BASES);
  return s;
}

real *soap_state(const soap *s) {
  return s->state;
}

/* ---- Steps ---- */

static bool renews_bases(long step) {
  const bool is_power_of_two = (step & (step - 1)) == 0;
  return step < WARM_STEPS ? is_power_of_two : step % BASIS_INTERVAL == 0;
}

void soap_enter(const soap *s, long step) {
  const algebra *device = s->device;
  if (!s->n_blocks)
    return;
  if (step < WARM_STEPS || step % COVARIANCE_INTERVAL == 0)
    device->multiply(s->engine, s->covariances, s->n_blocks);
  /* Eigenvalues come sorted, so a direction keeps roughly its place, and its variance still applies. */
  if (renews_bases(step)) {
    device->multiply(s->engine, s->momentum_out, s->n_blocks);
    device->diagonalise(s->engine, s->sides, s->n_blocks * N_SIDES);
    device->multiply(s->engine, s->momentum_in, s->n_blocks);
  }
  device->multiply(s->engine, s->gradient_in, s->n_blocks);
}

void soap_leave(const soap *s) {
  if (s->n_blocks)
    s->device->multiply(s->engine, s->gradient_out, s->n_blocks);
}
