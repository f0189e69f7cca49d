/* Decides where tensors lie. Those that are never needed at the same time may take the same place:
 *
 * - A tile's tensors lie in its scratch, which has one block for each domain. A tensor takes as many of the
 *   block's columns as its rows are long, from its first step to its last. Reuse keeps a tile in cache.
 * - Parameters lie among the engine's weights, and their gradients among its sums. If they are sharded, each
 *   is there only during the stages that use it. */
#include "graph/planner.h"

#include <string.h>

typedef struct {
  size_t start, end;
} span;

/* The lowest start for `size` values that is clear of all the spans that are taken. */
static size_t first_fit(const span *taken, int n_taken, size_t size) {
  size_t start = 0;
  bool has_moved = true;
  while (has_moved) {
    has_moved = false;
    for (const span *other = taken; other < taken + n_taken; other++) {
      if (start < other->end && other->start < start + size) {
        start = other->end;
        has_moved = true;
      }
    }
  }
  return start;
}

/* ---- The scratch of a tile ---- */

/* The steps during which a tensor is in the scratch, both included. */
typedef struct {
  int first, last;
} lifetime;

static const lifetime NEVER = {.first = -1, .last = -1};

bool lies_in_scratch(storage kept) {
  switch (kept) {
  case KEPT_TILE:
    return true;
  case KEPT_NOWHERE:
  case KEPT_FIXED:
  case KEPT_SUMMED:
  case KEPT_ATOMS:
    return false;
  }
  abort();
}

/* Also fills in st->uses and st->with_role. */
static void find_lifetimes(arena *a, const plan *p, stage *st, lifetime *lives) {
  const graph *g = p->graph;
  bool *is_touched = NEW(a, bool, g->n_tensors);
  st->uses = NEW(a, bool, g->n_tensors);
  for (int t = 0; t < g->n_tensors; t++)
    lives[t] = NEVER;
  for (role r = 0; r < N_ROLES; r++)
    st->with_role[r] = -1;
  /* Forces and virials need the edge vectors, whether the ops do or not. */
  st->with_role[ROLE_VECTOR] = find_role(g, st->edges, ROLE_VECTOR);

  int now = 0; /* steps that run together count as the first of them */
  for (int k = 0; k < st->n_steps; k++) {
    const op *o = &st->steps[k].op;
    if (!st->steps[k].joins_previous)
      now = k;
    memset(is_touched, 0, g->n_tensors * sizeof *is_touched);
    mark_inputs(o, is_touched);
    for (int slot = 0; slot < o->out.n; slot++)
      is_touched[o->out.at[slot].tensor] = true;
    for (int t = 0; t < g->n_tensors; t++) {
      st->uses[t] |= is_touched[t];
      if (!is_touched[t] || !lies_in_scratch(p->places[t].kept))
        continue;
      if (lives[t].first == NEVER.first)
        lives[t].first = now;
      lives[t].last = now;
      if (g->tensors[t].role != ROLE_NONE)
        st->with_role[g->tensors[t].role] = t;
    }
  }
  /* The back end fills the sources before the first step, and reads the sinks after the last. */
  for (role r = 0; r < N_ROLES; r++)
    if (st->with_role[r] >= 0)
      lives[st->with_role[r]] = (lifetime){.first = 0, .last = st->n_steps};
}

/* Gives tensor t columns that no tensor holds when its life begins. `taken` is workspace. */
static void place_in_scratch(plan *p, stage *st, int t, const lifetime *lives, span *taken) {
  const tensor *tensors = p->graph->tensors;
  int n_taken = 0;
  for (int other = 0; other < p->graph->n_tensors; other++) {
    const int start = st->column[other];
    if (start >= 0 && lives[other].last >= lives[t].first && tensors[other].on == tensors[t].on)
      taken[n_taken++] = (span){start, start + row_stride(&tensors[other])};
  }
  const int width = row_stride(&tensors[t]);
  st->column[t] = (int)first_fit(taken, n_taken, width);
  int *n_columns = &p->scratch_columns[tensors[t].on];
  *n_columns = MAX(*n_columns, st->column[t] + width);
}

static void lay_out_scratch(arena *a, plan *p, stage *st) {
  const int n_tensors = p->graph->n_tensors;
  lifetime *lives = NEW(a, lifetime, n_tensors);
  span *taken = NEW(a, span, n_tensors);
  find_lifetimes(a, p, st, lives);
  st->column = NEW(a, int, n_tensors);
  for (int t = 0; t < n_tensors; t++)
    st->column[t] = -1;
  for (int k = 0; k <= st->n_steps; k++)
    for (int t = 0; t < n_tensors; t++)
      if (lives[t].first == k)
        place_in_scratch(p, st, t, lives, taken);
}

void plan_scratch(arena *a, plan *p) {
  memset(p->scratch_columns, 0, sizeof p->scratch_columns);
  for (int s = 0; s < p->n_stages; s++)
    lay_out_scratch(a, p, &p->stages[s]);
}

/* ---- Weights and sums ---- */

static size_t padded_size(const tensor *t) {
  return ROUND_UP((size_t)t->rows * t->width, LINE_VALUES);
}

static bool meet_in_a_stage(const plan *p, int t, int other) {
  for (const stage *st = p->stages; st < p->stages + p->n_stages; st++)
    if (st->uses[t] && st->uses[other])
      return true;
  return false;
}

/* These two place all parameters, or all gradients, and return how many values they take. */
static size_t lay_out_as_in_potential(plan *p, role r) {
  const graph *g = p->graph;
  for (int t = 0; t < g->n_tensors; t++)
    if (g->tensors[t].role == r)
      p->places[t].offset = g->tensors[t].offset;
  return g->n_weights + g->n_table_values;
}

static size_t lay_out_sharded(plan *p, role r, span *taken) {
  const tensor *tensors = p->graph->tensors;
  size_t size = 0;
  for (int t = 0; t < p->graph->n_tensors; t++) {
    if (tensors[t].role != r)
      continue;
    int n_taken = 0;
    for (int other = 0; other < t; other++) {
      const size_t start = p->places[other].offset;
      if (tensors[other].role == r && meet_in_a_stage(p, t, other))
        taken[n_taken++] = (span){start, start + padded_size(&tensors[other])};
    }
    p->places[t].offset = first_fit(taken, n_taken, padded_size(&tensors[t]));
    size = MAX(size, p->places[t].offset + padded_size(&tensors[t]));
  }
  return size;
}

static size_t lay_out_role(plan *p, role r, bool is_sharded, span *taken) {
  return is_sharded ? lay_out_sharded(p, r, taken) : lay_out_as_in_potential(p, r);
}

/* The gradient comes first, and then the other tensors that all tiles add to. */
static void lay_out_sums(plan *p, span *taken) {
  const graph *g = p->graph;
  if (find_role(g, ON_FIXED, ROLE_GRADIENT) >= 0)
    p->n_gradient_slots = lay_out_role(p, ROLE_GRADIENT, p->shards_gradients, taken);
  p->n_sums = ROUND_UP(p->n_gradient_slots, LINE_VALUES);
  for (int t = 0; t < g->n_tensors; t++) {
    if (g->tensors[t].role == ROLE_GRADIENT || p->places[t].kept != KEPT_SUMMED)
      continue;
    p->places[t].offset = p->n_sums;
    p->n_sums += padded_size(&g->tensors[t]);
  }
}

void lay_out_memory(planner *p) {
  plan *out = p->plan;
  span *taken = NEW(p->arena, span, p->graph->n_tensors);
  plan_scratch(p->arena, out);
  out->n_weight_slots = lay_out_role(out, ROLE_PARAMETER, out->shards_weights, taken);
  lay_out_sums(out, taken);
  for (const op *o = p->ops; o < p->ops + p->n_ops; o++)
    if (o->kind == OP_TOTAL)
      out->widest_total = MAX(out->widest_total, o->in.at[0].dim * o->in.at[0].channels);
}
