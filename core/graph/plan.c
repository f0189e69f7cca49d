#include "graph/memory.h"

#include <limits.h>
#include <string.h>

typedef struct {
  arena *arena;
  const graph *g;
  plan *plan;
  op *ops; /* those that contribute to a result */
  int n_ops;
  int *home; /* by op: its stage */
} planner;

static const tensor *tensor_of(const planner *p, view v) {
  return &p->g->tensors[v.tensor];
}

/* Whether an op sees rows beyond its own tile through this input, or writes to them through this output. */
static bool reads_afar(const op *o, view v) {
  return v.map == ROW_NEIGHBOUR || o->kind == OP_TOTAL;
}
static bool writes_afar(view v) {
  return v.map == ROW_NEIGHBOUR;
}

void mark_inputs(const op *o, bool *marks) {
  for (int k = 0; k < o->in.n; k++)
    marks[o->in.at[k].tensor] = true;
  for (int k = 0; k < o->in.n + o->out.n; k++) {
    view v = operand_view(o, k);
    if (v.map == ROW_LOOKUP)
      marks[v.lookup] = true;
  }
}

static void drop_dead_ops(planner *p) {
  const graph *g = p->g;
  bool *live = NEW(p->arena, bool, g->n_tensors);
  for (int t = 0; t < g->n_tensors; t++)
    live[t] = is_result(g->tensors[t].role) || g->tensors[t].role == ROLE_GRADIENT;
  p->ops = NEW(p->arena, op, g->n_ops) + g->n_ops;
  for (int index = g->n_ops - 1; index >= 0; index--) {
    const op *o = &g->ops[index];
    slot_set outputs = 0;
    for (int k = 0; k < o->out.n; k++)
      outputs |= (slot_set)live[o->out.at[k].tensor] << k;
    if (!outputs)
      continue;
    *--p->ops = op_restrict(p->arena, o, outputs);
    p->n_ops++;
    mark_inputs(p->ops, live);
  }
}

enum { AFTER_TILES = INT_MAX / 2 };

/* A stage has one set of edges. Where there are far ones, they have the even stages to themselves. */
static bool is_far_stage(const graph *g, int s) {
  return g->far_cutoff > 0 && s % 2 == 0;
}
static bool is_out_of_turn(const planner *p, const op *o, int s) {
  return o->on != ON_FIXED && is_far_stage(p->g, s) != (o->on == ON_FAR_EDGES);
}

/* Gives each op its earliest stage, with the loss's slopes known from stage `slopes`. Returns the last
 * stage that runs on tiles, or with `results_only` the last that gives results. */
static int schedule_early(planner *p, int slopes, bool results_only) {
  const graph *g = p->g;
  /* From which stage a tensor is complete on its own tile, and everywhere. */
  int *here = NEW(p->arena, int, g->n_tensors), *afar = NEW(p->arena, int, g->n_tensors), last = 1;
  for (int t = 0; t < g->n_tensors; t++)
    if (g->tensors[t].role == ROLE_ENERGY_SLOPE || g->tensors[t].role == ROLE_FORCE_SLOPE ||
        g->tensors[t].role == ROLE_CHARGE_SLOPE)
      here[t] = slopes;
  for (int index = 0; index < p->n_ops; index++) {
    const op *o = &p->ops[index];
    int s = o->on != ON_FIXED;
    for (const view *v = o->in.at; v < o->in.at + o->in.n; v++) {
      s = MAX(s, (reads_afar(o, *v) ? afar : here)[v->tensor]);
      if (v->map == ROW_LOOKUP)
        s = MAX(s, here[v->lookup]);
    }
    for (const view *v = o->out.at; v < o->out.at + o->out.n; v++)
      if (v->map == ROW_LOOKUP)
        s = MAX(s, here[v->lookup]);
    p->home[index] = s += is_out_of_turn(p, o, s);
    for (const view *v = o->out.at; v < o->out.at + o->out.n; v++) {
      bool summed = o->on != ON_FIXED && tensor_of(p, *v)->on == ON_FIXED;
      here[v->tensor] = MAX(here[v->tensor], summed ? AFTER_TILES : s + writes_afar(*v));
      afar[v->tensor] = MAX(afar[v->tensor], s + 1);
      if (results_only ? is_result(tensor_of(p, *v)->role) : o->on != ON_FIXED)
        last = MAX(last, s);
    }
  }
  return last;
}

static bool narrows(const planner *p, const op *o) {
  return o->kind == OP_LINEAR && tensor_of(p, o->in.at[0])->width >= 16 * tensor_of(p, o->out.at[0])->width;
}

/* Then each op waits until its outputs are needed, so that less is kept between stages; unless they are
 * much narrower than its input. */
static void schedule_late(planner *p) {
  const graph *g = p->g;
  int *needed = NEW(p->arena, int, g->n_tensors);   /* the first stage that reads it */
  int *finished = NEW(p->arena, int, g->n_tensors); /* the last stage in which its own tile may write it */
  for (int t = 0; t < g->n_tensors; t++) {
    bool is_urgent = is_result(g->tensors[t].role) || g->tensors[t].on == ON_FIXED;
    needed[t] = finished[t] = is_urgent ? 0 : INT_MAX;
  }
  for (int index = p->n_ops - 1; index >= 0; index--) {
    const op *o = &p->ops[index];
    int latest = INT_MAX;
    for (const view *v = o->out.at; v < o->out.at + o->out.n; v++)
      latest = MIN(latest, writes_afar(*v) ? needed[v->tensor] - 1 : finished[v->tensor]);
    if (o->kind != OP_INDEX && !narrows(p, o))
      p->home[index] = MAX(p->home[index], latest);
    int s = MIN(p->home[index], p->plan->n_stages - 1);
    p->home[index] = s -= is_out_of_turn(p, o, s);
    for (const view *v = o->in.at; v < o->in.at + o->in.n; v++) {
      needed[v->tensor] = MIN(needed[v->tensor], s);
      finished[v->tensor] = MIN(finished[v->tensor], s - reads_afar(o, *v));
    }
  }
}

static void earliest(int *stage_index, int s) {
  *stage_index = *stage_index ? MIN(*stage_index, s) : s;
}

static void place_tensors(planner *p, size_t budget) {
  const graph *g = p->g;
  placement *places = p->plan->places = NEW(p->arena, placement, g->n_tensors);
  int *first_use = NEW(p->arena, int, g->n_tensors);
  bool *pinned = NEW(p->arena, bool, g->n_tensors); /* cannot be recomputed on a tile */
  for (int index = 0; index < p->n_ops; index++) {
    const op *o = &p->ops[index];
    int s = p->home[index];
    for (int k = 0; k < o->in.n + o->out.n; k++) {
      bool writes = k >= o->in.n;
      view v = operand_view(o, k);
      const tensor *t = tensor_of(p, v);
      placement *place = &places[v.tensor];
      if (!place->kept) {
        place->kept = t->on == ON_FIXED ? KEPT_FIXED : KEPT_TILE;
        first_use[v.tensor] = s;
      }
      if (t->on == ON_FIXED && writes && o->on != ON_FIXED)
        place->kept = KEPT_SUMMED;
      if (t->on != ON_ATOMS || (t->role != ROLE_NONE && !is_copied(t->role)))
        continue;
      pinned[v.tensor] |= reads_afar(o, v) || o->on == ON_FAR_EDGES || is_copied(t->role);
      if (pinned[v.tensor] || first_use[v.tensor] != s)
        place->kept = KEPT_ATOMS;
      if (v.map == ROW_NEIGHBOUR)
        earliest(writes ? &place->zero : &place->share, s);
      if (!writes && place->zero)
        earliest(&place->settle, s);
    }
  }
  for (int index = 0; index < p->n_ops; index++)
    for (int k = 0; k < p->ops[index].out.n; k++) {
      placement *place = &places[p->ops[index].out.at[k].tensor];
      if (place->zero)
        earliest(&place->zero, p->home[index]);
    }

  for (;;) {
    size_t total = 0;
    int widest = -1;
    for (int t = 0; t < g->n_tensors; t++) {
      if (places[t].kept != KEPT_ATOMS)
        continue;
      total += g->tensors[t].width;
      if (!pinned[t] && (widest < 0 || g->tensors[t].width > g->tensors[widest].width))
        widest = t;
    }
    if (total <= budget || widest < 0)
      return;
    places[widest].kept = KEPT_TILE;
  }
}

/* The ops whose home is stage s, and those that make the tile tensors that they read. */
static void collect_steps(planner *p, int s) {
  bool *wanted = NEW(p->arena, bool, p->g->n_tensors);
  step *steps = NEW(p->arena, step, p->n_ops);
  int n = 0;
  for (int index = p->n_ops - 1; index >= 0; index--) {
    const op *o = &p->ops[index];
    slot_set outputs = 0;
    for (int k = 0; k < o->out.n; k++) {
      view v = o->out.at[k];
      bool on_demand = p->plan->places[v.tensor].kept == KEPT_TILE && !is_sink(tensor_of(p, v)->role);
      if (on_demand ? wanted[v.tensor] : p->home[index] == s)
        outputs |= 1u << k;
    }
    if (!outputs)
      continue;
    steps[n].op = outputs == (1u << o->out.n) - 1 ? *o : op_restrict(p->arena, o, outputs);
    mark_inputs(&steps[n++].op, wanted);
  }
  stage *st = &p->plan->stages[s];
  st->steps = NEW(p->arena, step, n);
  for (int totals = 1; totals >= 0; totals--)
    for (int k = n - 1; k >= 0; k--)
      if ((steps[k].op.kind == OP_TOTAL) == totals)
        st->steps[st->n_steps++] = steps[k];
}

/* Whether the op stores to every row of this output exactly once. */
static bool covers_rows(const op *o, int slot) {
  view v = o->out.at[slot];
  for (int k = 0; k < o->out.n; k++)
    if (k != slot && o->out.at[k].tensor == v.tensor)
      return false;
  if (o->kind == OP_OUTER || o->reach > 0)
    return false;
  return v.map == ROW_SAME || (o->kind == OP_FORMULA && loop_of(o) == LOOP_CENTRES);
}

/* Over stages [first, end), lets the first writer of each column of t overwrite it or, where that would
 * leave something unset, has the tensor cleared. */
static void initialise(planner *p, int t, int first, int end) {
  int width = p->g->tensors[t].width, n_written = 0, first_slot = 0;
  bool *written = NEW(p->arena, bool, width), clean = true;
  step *first_step = NULL;
  for (int commit = 0; commit < 2 && clean; commit++) {
    memset(written, n_written = 0, width);
    for (stage *st = p->plan->stages + first; st < p->plan->stages + end; st++)
      for (step *s = st->steps; s < st->steps + st->n_steps; s++)
        for (int k = 0; k < s->op.out.n; k++) {
          view v = s->op.out.at[k];
          if (v.tensor != t)
            continue;
          if (!first_step)
            first_step = s, first_slot = k;
          int span = MIN(v.dim * v.channels, width - v.column), fresh = 0;
          for (int c = v.column; c < v.column + span; c++)
            fresh += !written[c], written[c] = true;
          n_written += fresh;
          if (fresh && (fresh < span || !covers_rows(&s->op, k)))
            clean = false;
          if (fresh && commit)
            s->overwrite |= 1u << k;
        }
    clean &= n_written == width;
  }
  if (first_step && !clean)
    first_step->clear |= 1u << first_slot;
}

plan *plan_graph(arena *a, const graph *g, size_t budget, mlip_sharding sharding) {
  plan *out = NEW(a, plan, 1);
  *out = (plan){.graph = g,
                .shares_weights = sharding >= MLIP_SHARD_WEIGHTS,
                .shares_gradients = sharding >= MLIP_SHARD_GRADIENTS};
  planner p = {.arena = a, .g = g, .plan = out};
  drop_dead_ops(&p);
  p.home = NEW(a, int, p.n_ops);
  out->n_forward = schedule_early(&p, 1, true);
  out->n_stages = schedule_early(&p, out->n_forward + 1, false) + 2;
  schedule_late(&p);
  place_tensors(&p, budget);
  for (const op *o = p.ops; o < p.ops + p.n_ops; o++)
    if (o->kind == OP_TOTAL)
      out->widest_total = MAX(out->widest_total, o->in.at[0].dim * o->in.at[0].channels);

  out->stages = NEW(a, stage, out->n_stages);
  for (int s = 0; s < out->n_stages; s++) {
    out->stages[s].edges = is_far_stage(g, s) ? ON_FAR_EDGES : ON_EDGES;
    collect_steps(&p, s);
    lay_out_scratch(a, out, &out->stages[s]);
  }
  lay_out_fixed(out);
  for (int t = 0; t < g->n_tensors; t++) {
    const placement *place = &out->places[t];
    if (place->kept == KEPT_FIXED || (place->kept == KEPT_ATOMS && !place->zero))
      initialise(&p, t, 0, out->n_stages);
    for (int s = 0; s < out->n_stages; s++)
      if (out->stages[s].column[t] >= 0)
        initialise(&p, t, s, s + 1);
  }
  return out;
}

bool stage_has_role(const plan *p, int stage_index, role r) {
  for (int t = 0; t < p->graph->n_tensors; t++)
    if (p->stages[stage_index].uses[t] && p->graph->tensors[t].role == r)
      return true;
  return false;
}

double count_multiply_adds(const plan *p, domain on) {
  double count = 0;
  for (const stage *st = p->stages + 1; st <= p->stages + p->n_forward; st++)
    for (const step *s = st->steps; s < st->steps + st->n_steps; s++) {
      const op *o = &s->op;
      int kinds[2] = {0};
      for (int k = 0; o->kind == OP_FORMULA && k < o->formula->n_terms; k++)
        if (o->formula->terms[k].kind > TERM_LOAD)
          kinds[o->formula->terms[k].kind == TERM_MUL]++;
      if (o->on != on)
        continue;
      count += o->kind == OP_LINEAR ? (double)o->in.at[0].dim * o->in.at[0].channels * o->out.at[0].channels
                                    : (double)MAX(kinds[0], kinds[1]) * o->channels;
    }
  return count;
}
