/* What the passes of plan_graph share. They run in the order below, and each has a file of its own. */
#pragma once
#include "graph/plan.h"

typedef struct {
  arena *arena;
  const graph *graph;
  plan *plan;
  op *ops; /* those that contribute to a result, in the graph's order */
  int n_ops;
  int *home; /* by op: its stage. An op whose output is KEPT_TILE runs wherever that is needed. */
} planner;

void assign_stages(planner *p);                /* staging.c: `home`, and the stages, still empty */
void place_tensors(planner *p, size_t budget); /* placement.c: how each tensor is kept */
void collect_steps(planner *p);                /* placement.c: each stage's steps */
void lay_out_memory(planner *p);               /* memory.c: where each tensor lies */
void mark_first_writers(planner *p);           /* first_writers.c: step.clear and step.overwrite */
void list_actions(planner *p);                 /* actions.c */

static inline const tensor *tensor_of(const planner *p, view v) {
  return &p->graph->tensors[v.tensor];
}

/* Whether the op needs rows of this input that belong to other tiles. */
bool reads_remote_rows(const op *o, view input);
/* Whether a tensor that is kept so exists only on one tile at a time. */
bool lies_in_scratch(storage kept);
