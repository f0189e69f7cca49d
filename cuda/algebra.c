/* The optimiser's arithmetic, by the kernels of optimiser.cu and small_products.cu, and by eigensolver.c. */
#include "eigensolver.h"
#include "engine.h"
#include "kernels/small_products.h"

/* A list of pairs of products, on the device: the patches of all first products, then of all second ones. */
typedef struct {
  const product_pair *pairs;
  product_patch *patches;
  int ends[2];
} patched_pairs;

struct algebra_state {
  patched_pairs *lists;
  int n_lists;
  real *squares;
};

static struct algebra_state *state_of(engine *e) {
  if (!e->algebra_state)
    e->algebra_state = NEW(e->arena, struct algebra_state, 1);
  return e->algebra_state;
}

static void *allocate(engine *e, size_t bytes) {
  gpu_enter(&e->gpu);
  return gpu_reserve(&e->gpu, NULL, bytes, false);
}

static void copy(engine *e, void *to, const void *from, size_t bytes) {
  gpu_enter(&e->gpu);
  gpu_copy(&e->gpu, to, from, bytes);
  gpu_wait(&e->gpu);
}

static patched_pairs cut_into_patches(engine *e, const product_pair *pairs, int n) {
  arena *work = arena_temporary(e->arena);
  patched_pairs list = {.pairs = pairs};
  product_patch *patches = NULL;
  int count = 0;
  for (int turn = 0; turn < 2; turn++) {
    for (int k = 0; k < n; k++) {
      const matrix_product p = pairs[k][turn];
      for (int row = 0; row < p.m; row += PATCH_ROWS) {
        for (int column = 0; column < p.n; column += PATCH_COLUMNS) {
          GROW(work, patches, count + 1);
          patches[count++] = (product_patch){.product = p, .first_row = row, .first_column = column};
        }
      }
    }
    list.ends[turn] = count;
  }
  list.patches = allocate(e, count * sizeof *patches);
  copy(e, list.patches, patches, count * sizeof *patches);
  arena_free(work);
  return list;
}

static const patched_pairs *patches_of(engine *e, const product_pair *pairs, int n) {
  struct algebra_state *s = state_of(e);
  for (int k = 0; k < s->n_lists; k++)
    if (s->lists[k].pairs == pairs)
      return &s->lists[k];
  GROW(e->arena, s->lists, s->n_lists + 1);
  s->lists[s->n_lists] = cut_into_patches(e, pairs, n);
  return &s->lists[s->n_lists++];
}

/* Two launches, however many the pairs are. */
static void multiply(engine *e, const product_pair *pairs, int n) {
  const patched_pairs *list = patches_of(e, pairs, n);
  const dim3 block = {PATCH_COLUMNS / THREAD_SIDE, PATCH_ROWS / THREAD_SIDE, 1};
  for (int turn = 0; turn < 2; turn++) {
    const int first = turn ? list->ends[0] : 0;
    const dim3 grid = {list->ends[turn] - first, 1, 1};
    const patch_list args = {list->patches + first};
    LAUNCH_GRID(&e->gpu, multiply_patches, grid, block, &args);
  }
}

static void diagonalise(engine *e, const eigenproblem *problems, int n) {
  solve_eigenproblems(&e->gpu, problems, n);
}

static void blend(engine *e, real *to, const real *from, size_t n, bool keep) {
  gpu_enter(&e->gpu);
  const blend_args args = {.to = to, .from = from, .n = n, .keep = keep};
  LAUNCH(&e->gpu, blend_all, n, 1, &args);
}

static void measure(engine *e, const update *u) {
  gpu_enter(&e->gpu);
  struct algebra_state *s = state_of(e);
  GPU_RESERVE(&e->gpu, s->squares, NORM_ROWS);
  const norm_args args = {.u = *u, .squares = s->squares};
  LAUNCH(&e->gpu, square_gradient, NORM_ROWS, GROUP, &args);
  LAUNCH(&e->gpu, sum_squares, 1, GROUP, &args);
}

static void clip(engine *e, const update *u) {
  LAUNCH(&e->gpu, decide_clipping, 1, 1, u);
  LAUNCH(&e->gpu, clip_all, u->n, 1, u);
}

static void normalise(engine *e, const update *u) {
  LAUNCH(&e->gpu, normalise_all, u->n, 1, u);
}

static void descend(engine *e, const update *u) {
  LAUNCH(&e->gpu, descend_all, u->n, 1, u);
}

const algebra cuda_algebra = {.is_host = false,
                              .allocate = allocate,
                              .copy = copy,
                              .multiply = multiply,
                              .diagonalise = diagonalise,
                              .blend = blend,
                              .measure = measure,
                              .clip = clip,
                              .normalise = normalise,
                              .descend = descend};
