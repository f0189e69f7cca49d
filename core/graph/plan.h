/* The plan: what a back end executes. Ops are grouped into stages, and within a stage any tile of atoms,
 * with all their edges, can run from start to end on its own. Rows of other atoms are needed, and so
 * exchanged between threads and ranks, only from one stage to the next. */
#pragma once
#include "graph/graph.h"

typedef enum {
  KEPT_NOWHERE,
  KEPT_FIXED,  /* depends on the weights alone, or is computed from sums */
  KEPT_SUMMED, /* fixed rows that all tiles add to */
  KEPT_ATOMS,  /* a row for every atom, from stage to stage */
  KEPT_TILE    /* computed anew, on the tile, in each stage that needs it */
} storage;

typedef struct {
  storage kept;
  size_t offset; /* of a parameter among the engine's weights; of a gradient or KEPT_SUMMED among the sums */
  /* For KEPT_ATOMS, the stages before which to act; 0 for never. */
  int zero;   /* zero it, since neighbours add to it */
  int settle; /* add to each atom what other threads and ranks hold for it */
  int share;  /* copy each atom's row to the ranks that have it in their halo */
} placement;

typedef struct {
  op op;
  slot_set clear;     /* outputs whose whole tensor is zeroed first */
  slot_set overwrite; /* outputs that are stored rather than added to */
} step;

typedef struct {
  step *steps; /* those of kind OP_TOTAL come first, and run on all atoms at once */
  int n_steps;
  domain edges; /* the set that its tiles have */
  /* By tensor of KEPT_TILE: where it lies in the scratch of its domain, in columns; -1 if unused here. */
  int *column;
  bool *uses;             /* by tensor */
  int with_role[N_ROLES]; /* the sources and sinks in use here, or -1 */
} stage;

/* Called on the host, before each stage that uses parameters and after each that adds to gradients. */
typedef struct {
  void (*fetch_parameters)(void *user, int stage_index);
  void (*send_gradients)(void *user, int stage_index, real *sums); /* and zeroes them */
  void *user;
} stage_hooks;

typedef struct {
  const graph *graph;
  placement *places;
  /* Stage 0 runs when the weights change. Stages up to `n_forward` give energies and forces, and later
   * ones the gradient. The first and the last hold the ops on fixed rows, and only those. */
  stage *stages;
  int n_stages, n_forward;
  int scratch_columns[N_DOMAINS];
  int widest_total; /* of OP_TOTAL */
  size_t n_sums;    /* the gradient comes first */
  /* Where they are sharded, parameters or gradients that no stage uses together share their place, and the
   * hooks apply. Otherwise they lie as in the potential. */
  bool shares_weights, shares_gradients;
  size_t n_weight_slots, n_gradient_slots;
  stage_hooks hooks;
} plan;

/* Keeps at most about `budget` values an atom between stages, and recomputes the rest. */
plan *plan_graph(arena *a, const graph *g, size_t budget, mlip_sharding sharding);
bool stage_has_role(const plan *p, int stage_index, role r);
/* In the stages that give results, for each row of a domain. A lone multiplication or addition counts as one.
 */
double count_multiply_adds(const plan *p, domain on);

/* The distance between rows. Wide rows are padded so that a column does not crowd into few cache sets. */
static inline int row_stride(const tensor *t) {
  return t->width + (t->on != ON_FIXED && !t->blocked && t->width % 128 == 0 ? 16 : 0);
}

/* How the kernel of a formula loops. */
typedef enum {
  LOOP_ROWS,    /* channels in the lanes, row by row */
  LOOP_CENTRES, /* channels in the lanes, each centre's sum over edges kept in registers */
  LOOP_SCALARS  /* a single channel: rows in the lanes */
} loop_order;

static inline loop_order loop_of(const op *o) {
  if (o->channels == 1)
    return LOOP_SCALARS;
  return o->out.at[0].map == ROW_CENTRE && o->out.at[0].channels > 1 ? LOOP_CENTRES : LOOP_ROWS;
}
