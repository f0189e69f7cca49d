/* Runs stages on all parts, and moves rows between threads and ranks in between. Every thread of the team
 * enters every function here; only the calling thread talks to other ranks. */
#include "cpu/engine.h"

#include <string.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#define EACH_PART(e, index)                                                                                  \
  _Pragma("omp for schedule(static)") for (int index = 0; index < (e)->partition.n_parts; index++)

/* An array with a row for each row of the partition, of features or of float64 sums. */
typedef struct {
  void *base;
  size_t bytes;
  bool wide;
} table;

static void *row_in(table t, int row) {
  return (char *)t.base + row * t.bytes;
}
static table feature_table(const engine *e, int t) {
  return (table){e->data[t], row_stride(&e->graph->tensors[t]) * sizeof(real), false};
}

static void add_row(table t, int row, const void *from) {
  if (t.wide)
    for (size_t k = 0; k < t.bytes / sizeof(double); k++)
      ((double *)row_in(t, row))[k] += ((const double *)from)[k];
  else
    for (size_t k = 0; k < t.bytes / sizeof(real); k++)
      ((real *)row_in(t, row))[k] += ((const real *)from)[k];
}

/* The rows that one part adds to. */
static void zero_rows(const partition *p, int index, table t) {
  const part *q = &p->parts[index];
  memset(row_in(t, q->first_row), 0, q->n_atoms * t.bytes);
  memset(row_in(t, q->first_spill), 0, q->n_spills * t.bytes);
  if (index == 0)
    memset(row_in(t, p->n_atoms), 0, p->n_halo * t.bytes);
}

static void settle(engine *e, table t) {
  const partition *p = &e->partition;
  int first_spill = p->n_atoms + p->n_halo;
  if (p->n_parts > 1) {
    EACH_PART(e, index) {
      for (int row = first_spill; row < p->n_rows; row++)
        if (part_holds(p, index, p->spill_target[row - first_spill]))
          add_row(t, p->spill_target[row - first_spill], row_in(t, row));
    }
  }
  if (!e->ranks.exchange)
    return;
#pragma omp master
  {
    e->ranks.exchange(e->ranks.user, true, e->exported, row_in(t, p->n_atoms), t.bytes);
    for (int k = 0; k < e->ranks.n_exports; k++)
      add_row(t, e->export_rows[k], e->exported + k * t.bytes);
  }
#pragma omp barrier
}

static void share(engine *e, table t) {
  if (!e->ranks.exchange)
    return;
#pragma omp master
  {
    for (int k = 0; k < e->ranks.n_exports; k++)
      memcpy(e->exported + k * t.bytes, row_in(t, e->export_rows[k]), t.bytes);
    e->ranks.exchange(e->ranks.user, false, e->exported, row_in(t, e->partition.n_atoms), t.bytes);
  }
#pragma omp barrier
}

static void run_total(engine *e, const step *s) {
  view x = s->op.in.at[0], y = s->op.out.at[0];
  table from = feature_table(e, x.tensor), to = feature_table(e, y.tensor);
  int width = x.dim * x.channels, n_atoms = e->partition.n_atoms;
  memset(e->totals, 0, sizeof(double) * e->n_structures * width);
  for (int row = 0; row < n_atoms; row++)
    for (int k = 0; k < width; k++)
      e->totals[e->structure[row] * width + k] += ((real *)row_in(from, row))[x.column + k];
  if (e->ranks.sum)
    e->ranks.sum(e->ranks.user, e->totals, e->n_structures * width);
  if (s->clear)
    memset(to.base, 0, n_atoms * to.bytes);
  for (int row = 0; row < n_atoms; row++)
    for (int k = 0; k < width; k++) {
      real *out = (real *)row_in(to, row) + y.column + k;
      *out = (s->overwrite ? 0 : *out) + (real)e->totals[e->structure[row] * width + k];
    }
}

/* Denormal features, as near the cutoff, are slow and mean nothing. The thread's mode is put back after. */
static void run_part(engine *e, int s, int index) {
#ifdef __x86_64__
  enum { FLUSH_DENORMALS = 0x8040 };
  unsigned mode = _mm_getcsr();
  _mm_setcsr(mode | FLUSH_DENORMALS);
#endif
  for (int k = 0; k < e->partition.parts[index].n_tiles; k++)
    run_tile(e, &e->workers[index], s, k);
#ifdef __x86_64__
  _mm_setcsr(mode);
#endif
}

static void zero_for_stage(engine *e, int s, int index) {
  for (int t = 0; t < e->graph->n_tensors; t++)
    if (e->plan->places[t].zero == s)
      zero_rows(&e->partition, index, feature_table(e, t));
}

static void pack_stage(engine *e, int s) {
#pragma omp for schedule(dynamic) nowait
  for (int k = 0; k < e->plan->stages[s].n_steps; k++) {
    const op *o = &e->plan->stages[s].steps[k].op;
    if (o->kind == OP_LINEAR && e->steps[s][k].product.packs)
      pack_weights(e->graph, o, &e->steps[s][k].product, e->data[o->in.at[1].tensor]);
  }
}

/* Moves the first `count` of all parts' sums into the first part's. */
static void merge_sums(engine *e, size_t count) {
  const int n_parts = e->partition.n_parts;
  EACH_PART(e, index) {
    real *restrict total = e->workers[0].tile.on.sums;
    for (int other = 1; other < n_parts; other++) {
      real *restrict own = e->workers[other].tile.on.sums;
      for (size_t k = count * index / n_parts, end = count * (index + 1) / n_parts; k < end; k++)
        total[k] += own[k], own[k] = 0;
    }
  }
}

static void fetch_parameters(engine *e, int s) {
  if (e->plan->shares_weights)
    e->plan->hooks.fetch_parameters(e->plan->hooks.user, s);
}

static void send_gradients(engine *e, int s) {
  if (e->plan->shares_gradients)
    e->plan->hooks.send_gradients(e->plan->hooks.user, s, e->workers[0].tile.on.sums);
}

static void run_stage(engine *e, int s) {
  const stage *st = &e->plan->stages[s];
  if (!st->n_steps)
    return;
  for (int t = 0; t < e->graph->n_tensors; t++) {
    if (e->plan->places[t].settle == s)
      settle(e, feature_table(e, t));
    if (e->plan->places[t].share == s)
      share(e, feature_table(e, t));
  }
  if (e->plan->shares_weights) {
#pragma omp master
    fetch_parameters(e, s);
#pragma omp barrier
    pack_stage(e, s);
#pragma omp barrier
  }
  bool has_totals = st->steps[0].op.kind == OP_TOTAL;
  if (has_totals) {
    EACH_PART(e, index) zero_for_stage(e, s, index);
#pragma omp master
    for (int k = 0; k < st->n_steps && st->steps[k].op.kind == OP_TOTAL; k++)
      run_total(e, &st->steps[k]);
#pragma omp barrier
  }
  EACH_PART(e, index) {
    if (!has_totals)
      zero_for_stage(e, s, index);
    run_part(e, s, index);
  }
  if (!e->plan->shares_gradients || s <= e->plan->n_forward)
    return;
  merge_sums(e, e->plan->n_gradient_slots);
#pragma omp master
  send_gradients(e, s);
#pragma omp barrier
}

static void load_sites(engine *e, int index) {
  const part *q = &e->partition.parts[index];
  worker *w = &e->workers[index];
  w->culprits[0] = w->culprits[1] = -1;
  for (int k = 0; k < q->n_sites; k++) {
    int source = q->sites[k].source, element = e->elements[source];
    memcpy(q->positions[k], e->positions + 3 * (size_t)source, 3 * sizeof(double));
    bool known = element >= 0 && element < e->graph->n_elements;
    q->sites[k].element = known ? element : 0;
    if (w->culprits[0] < 0 && !(known && is_sane_position(q->positions[k])))
      w->culprits[0] = source;
  }
}

void run_forward(engine *e) {
  table force = {e->force, sizeof *e->force, true},
        atom_virial = {e->atom_virial, sizeof *e->atom_virial, true};
#pragma omp parallel num_threads(e->partition.n_parts)
  {
    EACH_PART(e, index) {
      load_sites(e, index);
      zero_rows(&e->partition, index, force);
      if (e->wants_atom_virials)
        zero_rows(&e->partition, index, atom_virial);
      memset(e->workers[index].virial, 0, e->n_structures * sizeof *e->workers[index].virial);
    }
    for (int s = 1; s <= e->plan->n_forward; s++)
      run_stage(e, s);
    settle(e, force);
    if (e->wants_atom_virials)
      settle(e, atom_virial);
  }
}

/* The other parts' sums are zero between passes. */
void run_gradient(engine *e) {
  const int last = e->plan->n_stages - 1;
  const size_t n = e->plan->n_sums, n_parts = e->partition.n_parts;
#pragma omp parallel num_threads(n_parts)
  {
    EACH_PART(e, index)
    memset(e->workers[0].tile.on.sums + n * index / n_parts, 0,
           (n * (index + 1) / n_parts - n * index / n_parts) * sizeof(real));
    for (int s = e->plan->n_forward + 1; s < last; s++)
      run_stage(e, s);
    merge_sums(e, n);
  }
  fetch_parameters(e, last);
  run_steps(e, &e->workers[0], last);
  send_gradients(e, last);
}

void run_refresh(engine *e) {
  fetch_parameters(e, 0);
  run_steps(e, &e->workers[0], 0);
  if (e->plan->shares_weights)
    return;
#pragma omp parallel num_threads(e->partition.max_parts)
  for (int s = 1; s < e->plan->n_stages - 1; s++)
    pack_stage(e, s);
}
