/* Records the launches of a stage's schedule, on one tile or on the fixed rows. */
#include "variants.h"

/* ---- Accumulators ---- */

static bool is_accumulated(const engine *e, int t) {
  const address accumulator = {.tensor = t, .of_accumulator = true};
  const address of_all_atoms = {.tensor = t, .of_all_atoms = true, .of_accumulator = true};
  for (const stage_schedule *s = e->schedules; s < e->schedules + e->plan->n_stages; s++)
    for (const launch *l = s->launches; l < s->launches + s->n_launches; l++)
      if (find_address(l, accumulator) >= 0 || find_address(l, of_all_atoms) >= 0)
        return true;
  return false;
}

void reserve_fixed_accumulators(engine *e) {
  for (int t = 0; t < e->graph->n_tensors; t++) {
    const tensor *about = &e->graph->tensors[t];
    if (is_accumulated(e, t))
      GPU_RESERVE(&e->gpu, e->accumulators[t], about->on == ON_FIXED ? about->rows * row_stride(about) : 0);
  }
}

void reserve_atom_accumulators(engine *e) {
  for (int t = 0; t < e->graph->n_tensors; t++) {
    const tensor *about = &e->graph->tensors[t];
    const size_t rows = e->plan->places[t].has_remote_writers ? all_rows(e) : e->on.scratch_rows[ON_ATOMS];
    if (e->accumulators[t] && about->on == ON_ATOMS)
      GPU_RESERVE(&e->gpu, e->accumulators[t], rows * row_stride(about));
  }
}

void flush_rows(engine *e, int t, real *values, int n_rows) {
  const tensor *about = &e->graph->tensors[t];
  const accumulated_rows args = {.n_rows = n_rows,
                                 .width = row_stride(about),
                                 .sums = e->accumulators[t],
                                 .values = values,
                                 .found = about->on == ON_FIXED ? e->found.device : NULL};
  LAUNCH(&e->gpu, flush_accumulator, n_rows, args.width, &args);
}

void *pointer_for(const engine *e, const stage *st, address a) {
  real *values = a.of_all_atoms ? e->on.data[a.tensor] : tensor_base(&e->on, st, a.tensor);
  if (!a.of_accumulator)
    return values;
  const bool has_all_rows = e->plan->places[a.tensor].has_remote_writers;
  return e->accumulators[a.tensor] + (has_all_rows ? values - e->on.data[a.tensor] : 0);
}

/* ---- Orders ---- */

void reserve_orders(engine *e) {
  gpu *g = &e->gpu;
  int n_orders = 0;
  for (int s = 0; s < e->plan->n_stages; s++)
    n_orders = MAX(n_orders, e->schedules[s].n_keys);
  if (!n_orders)
    return;
  sorting *s = &e->sorting;
  s->capacity = MAX(e->on.scratch_rows[ON_ATOMS], e->on.n_edges);
  GPU_RESERVE(g, s->orders, (size_t)n_orders * s->capacity);
  GPU_RESERVE(g, s->rows, s->capacity);
  GPU_RESERVE(g, s->keys, s->capacity);
  GPU_RESERVE(g, s->sorted_keys, s->capacity);
  size_t bytes;
  CUDA(g, sort_pairs(NULL, &bytes, s->keys, s->sorted_keys, s->rows, s->orders, s->capacity, KEY_BITS,
                     g->stream));
  s->work_bytes = MAX(s->work_bytes, bytes);
  GPU_RESERVE(g, s->work, s->work_bytes);
}

static int *order_of(const engine *e, const launch *l) {
  return l->order < 0 ? NULL : e->sorting.orders + (size_t)l->order * e->sorting.capacity;
}

/* How many bits hold the keys below `end`, and the higher one of the spare rows. */
static int bits_for(int end) {
  return KEY_BITS - __builtin_clz((unsigned)end);
}

static int most_fixed_rows(const graph *g) {
  int most = 1;
  for (int t = 0; t < g->n_tensors; t++)
    most = MAX(most, g->tensors[t].rows);
  return most;
}

/* More centres have more neighbours in common, but their rows must share L1 with the table. */
static int cube_atoms_for(const graph *g, const op *o) {
  enum { BESIDE_LONG = 16, BESIDE_SHORT = 28 };
  return count_table_rows(g, o) > LONG_TABLE ? BESIDE_LONG : BESIDE_SHORT;
}

static void record_sort(engine *e, int stage_index, const launch *l) {
  gpu *g = &e->gpu;
  const tile *on = &e->on;
  const sort_key key = e->schedules[stage_index].keys[l->order];
  const view mapped = {.map = key.map, .lookup = key.lookup};
  const bool sorts_atoms = key.map == ROW_ELEMENT;
  sorting *s = &e->sorting;
  const key_sources args = {.n_rows = sorts_atoms ? on->n_atoms : on->n_edges,
                            .n_atoms = on->n_atoms,
                            .first_edge = sorts_atoms ? NULL : on->first_edge,
                            .targets = mapped_rows(on, &e->plan->stages[stage_index], mapped, true),
                            .centre = key.map == ROW_NEIGHBOUR ? on->centre : NULL,
                            .site = e->edges.row_site + on->first_row,
                            .positions = e->edges.positions,
                            .cutoff = e->graph->cutoff,
                            .cube_atoms = cube_atoms_for(e->graph, &l->tasks[0].step.op),
                            .keys = s->keys,
                            .rows = s->rows};
  int bits = KEY_BITS;
  if (key.map != ROW_NEIGHBOUR)
    bits = bits_for(sorts_atoms ? e->graph->n_elements : most_fixed_rows(e->graph));
  LAUNCH(g, make_keys, args.n_rows, 1, &args);
  CUDA(g, sort_pairs(s->work, &s->work_bytes, s->keys, s->sorted_keys, s->rows, order_of(e, l), args.n_rows,
                     bits, g->stream));
}

/* ---- Generated kernels ---- */

static void launch_kernel(engine *e, const kernel *k, unsigned n_blocks, unsigned n_slabs,
                          const kernel_args *args) {
  gpu_launch_generated(&e->gpu, k->function, (dim3){n_blocks, n_slabs, 1}, (dim3){BLOCK, 1, 1}, args);
}

/* Long runs share more work, but there must be enough of them to fill the GPU. */
static int run_for(int n_rows, int wanted_runs, int shortest, int longest) {
  return MAX(shortest, MIN(n_rows / wanted_runs, longest));
}

static void record_atoms(engine *e, const kernel *k, kernel_args *args) {
  enum { BLOCKS_PER_SM = 2, FEWEST_ATOMS = 4 };
  args->run = run_for(args->n_rows, BLOCKS_PER_SM * e->gpu.n_multiprocessors, FEWEST_ATOMS, MOST_ATOMS);
  launch_kernel(e, k, DIVIDE_UP(args->n_rows, args->run), 1, args);
}

/* The slab is the grid's slowest index, so the GPU works on one slab of the tables at a time. Slabs that must
 * go in order do so in a launch each if that keeps the tables in cache, or else in a loop. */
static void record_slabs(engine *e, const launch *l, const kernel *k, kernel_args *args) {
  enum { GROUPS_PER_SM = 64, FEW_GROUPS_PER_SM = 32, LONGEST_RUN = 32, EDGES_PER_SM = 512 };
  const op *o = &l->tasks[0].step.op;
  const int n_sms = e->gpu.n_multiprocessors;
  const int n_slabs = k->split.n_slabs;
  const int n_rows = l->kind == LAUNCH_CENTRES ? e->on.n_atoms : op_rows(&e->on, o);
  if (first_summed_in_runs(o) >= 0)
    args->run = run_for(n_rows, GROUPS_PER_SM * n_sms, 1, LONGEST_RUN);
  if (l->kind == LAUNCH_CENTRES && n_rows * n_slabs < FEW_GROUPS_PER_SM * n_sms)
    args->centre_groups = WARP / k->split.lanes;
  const int n_blocks = DIVIDE_UP(DIVIDE_UP(n_rows, args->run) * args->centre_groups, BLOCK / k->split.lanes);
  const bool in_order = needs_slabs_in_order(o);
  const int slabs_a_launch =
      in_order && count_table_rows(e->graph, o) > 0 && n_rows >= EDGES_PER_SM * n_sms ? 1 : n_slabs;
  for (args->first_slab = 0; args->first_slab < n_slabs; args->first_slab += slabs_a_launch) {
    args->end_slab = args->first_slab + slabs_a_launch;
    launch_kernel(e, k, n_blocks, in_order ? 1 : n_slabs, args);
  }
}

static kernel_args arguments_for(const engine *e, const stage *st, const launch *l) {
  const tile *on = &e->on;
  kernel_args args = {.found = e->found.device,
                      .n_rows = l->on == ON_FIXED ? op_rows(on, &l->tasks[0].step.op) : on->n_atoms,
                      .run = 1,
                      .centre_groups = 1,
                      .first_edge = on->first_edge,
                      .order = order_of(e, l),
                      .element = on->element,
                      .centre = on->centre,
                      .neighbour_row = on->neighbour_row,
                      .neighbour_element = on->neighbour_element,
                      .pair = on->pair};
  for (int k = 0; k < l->n_addresses; k++)
    args.address[k] = pointer_for(e, st, l->addresses[k]);
  return args;
}

void record_generated(engine *e, const stage *st, const launch *l, const kernel *k) {
  kernel_args args = arguments_for(e, st, l);
  switch (l->kind) {
  case LAUNCH_ATOMS:
    record_atoms(e, k, &args);
    break;
  case LAUNCH_SCALARS: {
    const int n_rows = l->on == ON_FIXED ? args.n_rows : e->on.n_edges;
    launch_kernel(e, k, DIVIDE_UP(n_rows, BLOCK), 1, &args);
    break;
  }
  case LAUNCH_ROWS:
  case LAUNCH_CENTRES:
    record_slabs(e, l, k, &args);
    break;
  case LAUNCH_LIBRARY:
    break;
  }
}

/* ---- All launches ---- */

static void record_library(engine *e, const stage *st, const launch *l) {
  const task *t = &l->tasks[0];
  switch (t->kind) {
  case TASK_CLEAR:
    gpu_zero(&e->gpu, tensor_base(&e->on, st, t->tensor), tensor_size(&e->on, t->tensor) * sizeof(real));
    break;
  case TASK_FLUSH:
    flush_rows(e, t->tensor, tensor_base(&e->on, st, t->tensor), e->graph->tensors[t->tensor].rows);
    break;
  case TASK_STEP:
    record_product(e, st, &t->step, order_of(e, l));
    break;
  }
}

void record_launches(engine *e, int stage_index) {
  const stage *st = &e->plan->stages[stage_index];
  const stage_schedule *s = &e->schedules[stage_index];
  for (const launch *l = s->launches; l < s->launches + s->n_launches; l++) {
    if (l->sorts)
      record_sort(e, stage_index, l);
    if (l->kind == LAUNCH_LIBRARY)
      record_library(e, st, l);
    else if (e->tuner && l->on != ON_FIXED)
      record_contest(e, st, l);
    else
      record_generated(e, st, l, &e->kernels[l->kernel]);
  }
}
