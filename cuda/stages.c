/* Records whole passes as CUDA graphs, with pauses where the host talks to other ranks. It follows the plan's
 * actions, and its messages have the CPU back end's form, so ranks with and without a GPU can work together.
 */
#include "engine.h"

#include <string.h>

/* ---- In the pauses. Counts of exports change with every list, so they stay out of the graphs. ---- */

/* Rows that go between ranks: features to the halo, and sums back from it. */
typedef struct {
  void *table;
  int width; /* 0 for an action that is no exchange */
  row_format format;
} exchange;

static exchange exchange_of(const engine *e, const action *a) {
  const int stride = row_stride(&e->graph->tensors[a->tensor]);
  switch (a->kind) {
  case ACTION_FORWARD_EXCHANGE:
    return (exchange){e->on.data[a->tensor], stride, FEATURES_AS_REAL};
  case ACTION_REVERSE_EXCHANGE:
    return (exchange){e->accumulators[a->tensor], stride, SUMS_AS_REAL};
  case ACTION_EXCHANGE_FORCES:
    return (exchange){e->force.device, 4, SUMS_AS_DOUBLE};
  case ACTION_EXCHANGE_ATOM_VIRIALS:
    return (exchange){e->atom_virial.device, 6, SUMS_AS_DOUBLE};
  case ACTION_FETCH_PARAMETERS:
  case ACTION_ZERO:
  case ACTION_TOTAL:
  case ACTION_RUN_TILES:
  case ACTION_RUN_FIXED:
  case ACTION_SEND_GRADIENTS:
    break;
  }
  return (exchange){0};
}

static bool is_reverse(const exchange *x) {
  return x->format != FEATURES_AS_REAL;
}
static size_t row_bytes(const exchange *x) {
  return x->width * (x->format == SUMS_AS_DOUBLE ? sizeof(double) : sizeof(real));
}

static message_rows rows_of(engine *e, const exchange *x, bool halo, void *message) {
  return (message_rows){halo ? e->ranks.n_halo : e->ranks.n_exports,
                        x->width,
                        own_rows(e),
                        halo ? NULL : e->export_rows.device,
                        x->format,
                        x->table,
                        message,
                        e->found.device};
}

static void pack(engine *e, const void *argument) {
  const exchange message = exchange_of(e, argument);
  const exchange *x = &message;
  gpu *g = &e->gpu;
  const message_rows rows = rows_of(e, x, is_reverse(x), e->outgoing.device);
  LAUNCH(g, pack_rows, rows.n_rows, rows.width, &rows);
  if (!e->ranks.takes_gpu_memory)
    DOWNLOAD(g, e->outgoing, rows.n_rows * row_bytes(x));
  CUDA(g, cudaEventRecord(g->packed, g->stream));
}

static void deliver(engine *e, const void *argument) {
  const exchange message = exchange_of(e, argument);
  const exchange *x = &message;
  gpu *g = &e->gpu;
  const bool direct = e->ranks.takes_gpu_memory, reverse = is_reverse(x);
  char *outgoing = direct ? e->outgoing.device : e->outgoing.host,
       *incoming = direct ? e->incoming.device : e->incoming.host;
  CUDA(g, cudaEventSynchronize(g->packed));
  e->ranks.exchange(e->ranks.user, reverse, reverse ? incoming : outgoing, reverse ? outgoing : incoming,
                    row_bytes(x));
  const message_rows rows = rows_of(e, x, !reverse, e->incoming.device);
  if (!direct)
    UPLOAD(g, e->incoming, rows.n_rows * row_bytes(x));
  LAUNCH(g, unpack_rows, rows.n_rows, rows.width, &rows);
}

static void sum_over_ranks(engine *e, const void *argument) {
  const view *x = argument;
  int count = x->dim * x->channels;
  DOWNLOAD(&e->gpu, e->feature_totals, count);
  gpu_wait(&e->gpu);
  for (int k = 0; k < count; k++)
    e->summed[k] = (double)e->feature_totals.host[k] / FIXED_ONE;
  e->ranks.sum(e->ranks.user, e->summed, count);
  for (int k = 0; k < count; k++)
    e->feature_totals.host[k] = llrint(fmax(-FIXED_LIMIT, fmin(e->summed[k], FIXED_LIMIT)) * FIXED_ONE);
  UPLOAD(&e->gpu, e->feature_totals, count);
}

static void fetch_parameters(engine *e, const void *argument) {
  const action *a = argument;
  e->plan->hooks.fetch_parameters(e->plan->hooks.user, a->stage);
}
static void send_gradients(engine *e, const void *argument) {
  const action *a = argument;
  e->plan->hooks.send_gradients(e->plan->hooks.user, a->stage, e->on.sums);
}

/* ---- Recording ---- */

static void finish_gradient(engine *e) {
  const scaled_gradient args = {e->plan->n_gradient_slots, e->on.sums, e->loss_unit.device, e->found.device};
  LAUNCH(&e->gpu, finish_gradient, args.n, 1, &args);
}

typedef struct {
  engine *e;
  bool atom_virials;
  const action *packed; /* an exchange whose message was packed before the last interior tiles */
} pass;

static void record_exchange(pass *p, const action *a) {
  if (!p->e->capacity.has_ranks)
    return;
  if (p->packed != a)
    gpu_pause(&p->e->gpu, (host_task){pack, a});
  gpu_pause(&p->e->gpu, (host_task){deliver, a});
}

static void record_reverse_exchange(pass *p, const action *a) {
  engine *e = p->e;
  const int t = a->tensor;
  const size_t stride = row_stride(&e->graph->tensors[t]);
  record_exchange(p, a);
  if (!is_flushed_on_tiles(e->plan, a))
    flush_rows(e, t, e->on.data[t], own_rows(e));
  gpu_zero(&e->gpu, e->accumulators[t] + own_rows(e) * stride, e->capacity.halo * stride * sizeof(fixed));
}

static void record_total(engine *e, const step *s) {
  gpu *g = &e->gpu;
  const view *x = &s->op.in.at[0];
  const view *y = &s->op.out.at[0];
  structure_rows rows = {own_rows(e),
                         x->dim * x->channels,
                         row_stride(&e->graph->tensors[x->tensor]),
                         !s->overwrite,
                         e->on.data[x->tensor] + x->column,
                         NULL,
                         e->row_structure.device,
                         e->feature_totals.device,
                         e->found.device};
  gpu_zero(g, rows.totals, structure_slots(e) * rows.width * sizeof(fixed));
  LAUNCH(g, sum_structures, (rows.n_rows + RUN_ROWS - 1) / RUN_ROWS, rows.width, &rows);
  if (e->capacity.sums_ranks)
    gpu_pause(g, (host_task){sum_over_ranks, x});
  rows.stride = row_stride(&e->graph->tensors[y->tensor]);
  rows.values = e->on.data[y->tensor] + y->column;
  if (s->clear)
    gpu_zero(g, e->on.data[y->tensor], sizeof(real) * rows.n_rows * rows.stride);
  LAUNCH(g, spread_totals, rows.n_rows, rows.width, &rows);
}

/* No message holds anything of the interior atoms. So if the next action is an exchange, it is packed after
 * the boundary's tiles, and travels while the interior's run. */
static void record_all_tiles(pass *p, const action *a) {
  engine *e = p->e;
  const stage *st = &e->plan->stages[a->stage];
  const action *next = a + 1;
  record_tiles(e, a->stage, e->capacity.interior, e->capacity.boundary, p->atom_virials);
  if (e->capacity.has_ranks && next < e->plan->actions + e->plan->n_actions && exchange_of(e, next).width) {
    gpu_pause(&e->gpu, (host_task){pack, next});
    p->packed = next;
  }
  record_tiles(e, a->stage, 0, e->capacity.interior, p->atom_virials);
  for (int t = 0; t < e->graph->n_tensors; t++)
    if (st->uses[t] && e->plan->places[t].kept == KEPT_SUMMED && e->accumulators[t])
      flush_rows(e, t, tensor_base(&e->on, st, t), e->graph->tensors[t].rows);
}

static void record_action(pass *p, const action *a) {
  engine *e = p->e;
  switch (a->kind) {
  case ACTION_REVERSE_EXCHANGE:
    record_reverse_exchange(p, a);
    break;
  case ACTION_FORWARD_EXCHANGE:
  case ACTION_EXCHANGE_FORCES:
    record_exchange(p, a);
    break;
  case ACTION_EXCHANGE_ATOM_VIRIALS:
    if (p->atom_virials)
      record_exchange(p, a);
    break;
  case ACTION_FETCH_PARAMETERS:
    gpu_pause(&e->gpu, (host_task){fetch_parameters, a});
    break;
  case ACTION_ZERO:
    gpu_zero(&e->gpu, e->on.data[a->tensor],
             sizeof(real) * own_rows(e) * row_stride(&e->graph->tensors[a->tensor]));
    break;
  case ACTION_TOTAL:
    record_total(e, &e->plan->stages[a->stage].steps[a->step]);
    break;
  case ACTION_RUN_TILES:
    record_all_tiles(p, a);
    break;
  case ACTION_RUN_FIXED:
    record_launches(e, a->stage);
    break;
  case ACTION_SEND_GRADIENTS:
    finish_gradient(e);
    gpu_pause(&e->gpu, (host_task){send_gradients, a});
    break;
  }
}

static void record_stage(pass *p, int s) {
  const stage *st = &p->e->plan->stages[s];
  for (int k = 0; k < st->n_actions; k++)
    record_action(p, &st->actions[k]);
}

static void record_copy(engine *e, role r) {
  const int t = find_role(e->graph, ON_ATOMS, r);
  if (t < 0 || !e->copies[t])
    return;
  real *host = e->copies[t], *device = e->on.data[t];
  gpu_copy(&e->gpu, is_result(r) ? host : device, is_result(r) ? device : host,
           sizeof(real) * own_rows(e) * row_stride(&e->graph->tensors[t]));
}

static void record_results(engine *e, bool atom_virials) {
  gpu *g = &e->gpu;
  const size_t own = own_rows(e), slots = structure_slots(e);
  const structure_rows sums[] = {{own_rows(e), 1, 4, false, NULL, e->force.device + 3,
                                  e->row_structure.device, e->totals.device, e->found.device},
                                 {own_rows(e), 6, 6, false, NULL, e->row_virial, e->row_structure.device,
                                  e->totals.device + slots, e->found.device}};
  gpu_zero(g, e->totals.device, 7 * slots * sizeof(fixed));
  for (int k = 0; k < 2; k++)
    LAUNCH(g, sum_structures, (own + RUN_ROWS - 1) / RUN_ROWS, sums[k].width, &sums[k]);
  DOWNLOAD(g, e->totals, 7 * slots);
  DOWNLOAD(g, e->force, 4 * own);
  if (atom_virials)
    DOWNLOAD(g, e->atom_virial, 6 * own);
  DOWNLOAD(g, e->found, 1);
  for (role r = 0; r < N_ROLES; r++)
    if (is_copied(r) && is_result(r))
      record_copy(e, r);
}

static void record_forward(pass *p) {
  engine *e = p->e;
  const bool atom_virials = p->atom_virials;
  gpu *g = &e->gpu;
  const size_t own = own_rows(e), all = all_rows(e);
  for (role r = 0; r < N_ROLES; r++)
    if (is_copied(r) && !is_result(r) && !is_loss_derivative(r))
      record_copy(e, r);
  gpu_zero(g, e->found.device, sizeof(faults));
  gpu_zero(g, e->force.device, 4 * all * sizeof(fixed));
  gpu_zero(g, e->row_virial, 6 * own * sizeof(fixed));
  if (atom_virials)
    gpu_zero(g, e->atom_virial.device, 6 * all * sizeof(fixed));
  LAUNCH(g, find_edges, own, GROUP, &e->edges);
  CUDA(g, prefix_sum(e->scan_work, &e->scan_bytes, e->edges.n_near, e->edges.first_edge, own_rows(e) + 1,
                     g->stream));
  for (int s = 1; s <= e->plan->n_forward; s++)
    record_stage(p, s);
  record_results(e, atom_virials);
}

static void record_backward(pass *p) {
  engine *e = p->e;
  for (role r = 0; r < N_ROLES; r++)
    if (is_copied(r) && is_loss_derivative(r))
      record_copy(e, r);
  gpu_zero(&e->gpu, e->on.sums, e->plan->n_sums * sizeof(real));
  for (int s = e->plan->n_forward + 1; s < e->plan->n_stages; s++)
    record_stage(p, s);
  if (!e->plan->shards_gradients)
    finish_gradient(e);
}

/* To the second places of align_parameters. */
static void record_aligned_copies(engine *e) {
  for (int t = 0; t < e->graph->n_tensors; t++) {
    const tensor *about = &e->graph->tensors[t];
    if (about->role == ROLE_PARAMETER && e->plan->places[t].offset != about->offset)
      gpu_copy(&e->gpu, e->on.data[t], e->weights + about->offset, sizeof(real) * about->rows * about->width);
  }
}

static void record_refresh(pass *p) {
  if (!p->e->plan->shards_weights)
    record_aligned_copies(p->e);
  gpu_zero(&p->e->gpu, p->e->found.device, sizeof(faults)); /* an earlier overflow would spoil the tables */
  record_stage(p, 0);
}

/* ---- Replaying ---- */

static void forget_capacity(capacity_programs *programs) {
  gpu_forget(&programs->forward[false]);
  gpu_forget(&programs->forward[true]);
  gpu_forget(&programs->backward);
}

void forget_recordings(engine *e) {
  for (int k = 0; k < KEPT_CAPACITIES; k++)
    forget_capacity(&e->recorded[k]);
}

static capacity_programs *programs_for_capacity(engine *e) {
  if (e->gpu.moved)
    forget_recordings(e);
  e->gpu.moved = false;
  for (int k = 0; k < KEPT_CAPACITIES; k++)
    if (!memcmp(&e->recorded[k].capacity, &e->capacity, sizeof e->capacity))
      return &e->recorded[k];
  capacity_programs *programs = &e->recorded[e->oldest_recorded];
  e->oldest_recorded = (e->oldest_recorded + 1) % KEPT_CAPACITIES;
  forget_capacity(programs);
  programs->capacity = e->capacity;
  return programs;
}

static void run(engine *e, program *p, void (*record)(pass *), bool atom_virials) {
  gpu *g = &e->gpu;
  if (!p->complete) {
    gpu_record(g, p);
    record(&(pass){e, atom_virials, NULL});
    gpu_finish_recording(g);
  }
  gpu_replay(g, p, e);
}

void run_refresh(engine *e) {
  run(e, &e->refresh, record_refresh, false);
}
void run_forward(engine *e, bool atom_virials) {
  run(e, &programs_for_capacity(e)->forward[atom_virials], record_forward, atom_virials);
}
void run_gradient(engine *e) {
  run(e, &programs_for_capacity(e)->backward, record_backward, false);
}
