/* The plan: what a back end executes. Ops are grouped into stages, and within a stage any tile of atoms,
 * with all their edges, can run from start to end on its own. Remote rows, those of other tiles, are needed
 * only from one stage to the next. Each stage has a list of actions, which says when they are exchanged
 * between threads and ranks. */
#pragma once
#include "graph/graph.h"

typedef enum {
  KEPT_NOWHERE = 0, /* no op uses it */
  KEPT_FIXED,       /* depends on the weights alone, or is computed from sums */
  KEPT_SUMMED,      /* fixed rows that all tiles add to */
  KEPT_ATOMS,       /* a row for every atom, from stage to stage */
  KEPT_TILE         /* computed anew, on the tile, in each stage that needs it */
} storage;

typedef struct {
  storage kept;
  size_t offset; /* of a parameter among the engine's weights; of a gradient or KEPT_SUMMED among the sums */
  /* For KEPT_ATOMS: whether edges add to, or read, their neighbour's row. It then has rows for the halo. */
  bool has_remote_writers, has_remote_readers;
} placement;

/* An op, or the part of it that one stage needs. */
typedef struct {
  op op;
  slot_set clear;      /* outputs whose whole tensor is zeroed first */
  slot_set overwrite;  /* outputs that are stored rather than added to */
  bool joins_previous; /* a back end runs it at the same time as that; see plan_scratch */
} step;

/* A back end talks to other ranks only in these actions, and executes them in order, so ranks on different
 * devices can work together. An exchange is one call of mlip_domain.exchange and a total one of
 * mlip_domain.sum, where the domain has them. */
typedef enum {
  ACTION_REVERSE_EXCHANGE, /* add to each atom's row of `tensor` what other threads and ranks hold for it */
  ACTION_FORWARD_EXCHANGE, /* copy each atom's row of `tensor` to the ranks that have it in their halo */
  ACTION_FETCH_PARAMETERS, /* call that hook */
  ACTION_ZERO,             /* all rows of `tensor`, which has remote writers */
  ACTION_TOTAL,            /* run `step`, an OP_TOTAL, on all atoms at once */
  ACTION_LATTICE_SUM,      /* likewise an OP_LATTICE_SUM, whose messages lattice/ decides */
  ACTION_RUN_TILES,        /* run the stage's other steps on each tile */
  ACTION_RUN_FIXED,        /* run the stage's steps once, on fixed rows */
  ACTION_SEND_GRADIENTS,   /* call that hook */
  ACTION_EXCHANGE_FORCES,  /* in reverse: rows of 4 doubles, the force and the energy */
  ACTION_EXCHANGE_ATOM_VIRIALS /* in reverse, if the caller wants them: rows of 6 doubles */
} action_kind;

typedef struct {
  action_kind kind;
  int stage;
  int tensor, step; /* where the kind names them; the latter counts within the stage */
} action;

typedef struct {
  const action *actions; /* a part of plan.actions */
  int n_actions;
  step *steps; /* the global ones come first */
  int n_steps;
  domain edges; /* the set that its tiles have */
  /* By tensor of KEPT_TILE: where it lies in the scratch of its domain, in columns; -1 if unused here. */
  int *column;
  bool *uses;             /* by tensor */
  int with_role[N_ROLES]; /* the sources and sinks in use here, or -1 */
} stage;

/* For sharding. They are called on the host, and deal with the parameters or gradients that a stage uses. */
typedef struct {
  void (*fetch_parameters)(void *user, int stage_index);
  void (*send_gradients)(void *user, int stage_index, real *sums); /* and zeroes them */
  void *user;
} stage_hooks;

/* The threads of a parallel region, all of which make a call; or one thread alone. */
typedef struct {
  int thread, size;
} thread_team;

/* Where a lattice sum finds its operands, on the host. */
typedef struct {
  real *const *data; /* by tensor */
  const int *row_of; /* by atom */
  int n_rows;
} lattice_rows;

typedef struct lattice_sums lattice_sums;

typedef struct {
  const graph *graph;
  placement *places; /* by tensor */
  /* Stage 0 runs when the weights change. Stages up to `n_forward` give energies and forces, and later
   * ones the gradient. The first and the last hold the ops on fixed rows, and only those. */
  stage *stages;
  int n_stages, n_forward;
  action *actions; /* of all stages, in order */
  int n_actions;
  int scratch_columns[N_DOMAINS];
  int widest_total; /* of OP_TOTAL */
  size_t n_sums;    /* the gradient comes first */
  /* Where they are sharded, parameters or gradients that no stage uses together take the same place, and the
   * hooks apply. Otherwise they lie as in the potential. */
  bool shards_weights, shards_gradients;
  size_t n_weight_slots, n_gradient_slots;
  stage_hooks hooks;
  /* NULL without lattice sums; see lattice/lattice.h. */
  lattice_sums *lattice;
  void (*run_lattice_sum)(lattice_sums *sums, const step *s, const lattice_rows *rows, thread_team team);
} plan;

/* Besides what tiles exchange, it keeps at most `budget` values an atom between stages, and recomputes the
 * rest. */
plan *plan_graph(arena *a, const graph *g, size_t budget, mlip_sharding sharding);
/* Lays out the tiles' scratch. A back end that sets step.joins_previous calls this again. */
void plan_scratch(arena *a, plan *p);
/* In the stages that give results, for each row of a domain. A lone sum or product counts as one. */
double count_multiply_adds(const plan *p, domain on);

static inline bool runs_on_tiles(const plan *p, int stage_index) {
  return stage_index > 0 && stage_index < p->n_stages - 1;
}

enum { LINE_VALUES = 16 }; /* in a cache line, as float32 */

/* The distance between rows. Wide rows are padded so that a column does not crowd into few cache sets. The
 * padding is a GPU's cache line, so that they still start on one. */
static inline int row_stride(const tensor *t) {
  const bool crowds = t->on != ON_FIXED && !t->blocked && t->width % (8 * LINE_VALUES) == 0;
  return crowds ? t->width + 2 * LINE_VALUES : t->width;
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
  return is_wide_sum_onto_centres(o->out.at[0]) ? LOOP_CENTRES : LOOP_ROWS;
}
