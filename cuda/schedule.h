/* The schedule: which launches carry out a plan's steps on a tile. It follows from the plan alone.
 *
 * Small steps share a kernel, since an atom's or an edge's own values need no other block's. Where many edges
 * add to one row, they are sorted by that row and summed in registers, so that few additions are atomic. */
#pragma once
#include "graph/plan.h"

typedef enum {
  TASK_CLEAR, /* zero `tensor` */
  TASK_STEP,
  TASK_FLUSH /* add the accumulator of `tensor` to it, and zero that */
} task_kind;

typedef struct {
  task_kind kind;
  int tensor;
  step step;
} task;

typedef enum {
  LAUNCH_ATOMS,   /* a block takes some atoms through all tasks, with a barrier after each */
  LAUNCH_SCALARS, /* a thread takes one row through all tasks */
  LAUNCH_ROWS,    /* one formula: a group of lanes takes a run of rows, and a slab of their channels */
  LAUNCH_CENTRES, /* one formula: a group takes a centre's edges and a slab, with the sums in registers */
  LAUNCH_LIBRARY  /* one task, by cuBLAS or by a kernel of kernels/ */
} launch_kind;

/* What the rows of a launch are sorted by: the row that this map gives them. With ROW_SAME they are not. */
typedef struct {
  row_map map;
  int lookup;
} sort_key;

/* An argument of a generated kernel: where a tensor starts. */
typedef struct {
  int tensor;
  bool of_all_atoms; /* and not of the tile's */
  bool of_accumulator;
} address;

typedef struct {
  launch_kind kind;
  domain on;
  task *tasks;
  int n_tasks;
  int order;  /* an index among the stage's keys, or -1 */
  bool sorts; /* it is the first to use that order */
  address *addresses;
  int n_addresses;
  int kernel; /* equal launches have one generated kernel */
} launch;

typedef struct {
  launch *launches;
  int n_launches;
  sort_key *keys;
  int n_keys;
} stage_schedule;

/* One for each stage. It lays the plan's scratch out anew, since the tasks of a launch run at the same time.
 */
stage_schedule *schedule_plan(arena *a, plan *p, mlip_precision precision);

/* Whether each tile adds the sums that such an action completes to its own rows. If other tiles need those,
 * the action must add all of them. */
bool is_flushed_on_tiles(const plan *p, const action *reverse_exchange);

/* Whether several threads add to an output. They then add to its accumulator, of `fixed` values. */
bool is_scattered(const op *o, int slot);
/* Whether an output is summed in registers, for as long as consecutive edges add to the same row. */
bool is_summed_in_runs(const op *o, int slot);
/* The first such output, or -1. All those of a scheduled step have the same map. */
int first_summed_in_runs(const op *o);
/* Of the longest table that the op looks up, or 0. A long one leaves little of L1 to other rows. */
enum { LONG_TABLE = 1024 };
int count_table_rows(const graph *g, const op *o);
/* Of an operand. */
address address_of(const op *o, int k);
/* Its place among the launch's addresses, or -1. */
int find_address(const launch *l, address wanted);
