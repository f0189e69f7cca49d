#include "training/optimiser.h"

#include <limits.h>

static real *new_array(const optimiser *o, size_t count) {
  return o->device->allocate(o->context->engine, count * sizeof(real));
}
static void copy_bytes(const optimiser *o, void *to, const void *from, size_t bytes) {
  o->device->copy(o->context->engine, to, from, bytes);
}

/* Runs of bands with about the same number of weights. Sets the two ends of this rank's. */
static void deal_bands(optimiser *o, const band *bands, int n_bands, const band *own[2]) {
  arena *a = &o->context->arena;
  const int n_ranks = o->settings.n_ranks;
  o->starts = NEW(a, size_t, n_ranks + 1), o->state_starts = NEW(a, size_t, n_ranks + 1),
  o->counts = NEW(a, int, n_ranks);
  const band *next = bands;
  for (int rank = 0; rank <= n_ranks; rank++) {
    while (next < bands + n_bands &&
           (next[0].offset + next[1].offset) * n_ranks < 2 * bands[n_bands].offset * rank)
      next++;
    o->starts[rank] = next->offset, o->state_starts[rank] = next->state;
    if (rank == o->settings.rank || rank == o->settings.rank + 1)
      own[rank - o->settings.rank] = next;
  }
}

/* With sharded weights, a stage's parameters are fetched before it; with sharded gradients, theirs are sent
 * after. */
static void fetch_parameters(void *user, int s) {
  optimiser *o = user;
  const plan *p = o->context->plan;
  for (int t = 0; t < p->graph->n_tensors; t++) {
    const tensor *about = &p->graph->tensors[t];
    if (p->stages[s].uses[t] && about->role == ROLE_PARAMETER)
      gather_weights(o, about->offset, (size_t)about->rows * about->width,
                     o->context->backend->weights(o->context->engine) + p->places[t].offset);
  }
}

static void send_gradients(void *user, int s, real *sums) {
  optimiser *o = user;
  const plan *p = o->context->plan;
  for (int t = 0; t < p->graph->n_tensors; t++) {
    const tensor *about = &p->graph->tensors[t];
    const size_t n = (size_t)about->rows * about->width;
    if (!p->stages[s].uses[t] || about->role != ROLE_GRADIENT)
      continue;
    start_sum(o, sums + p->places[t].offset, about->offset, n);
    finish_sum(o, about->offset, n, true);
    o->device->blend(o->context->engine, sums + p->places[t].offset, NULL, n, 0);
  }
}

static void set_mask(optimiser *o, real *mask) {
  const mlip_potential *p = o->context->potential;
  arena *temporary = arena_temporary(&o->context->arena);
  real *all = NEW(temporary, real, p->graph->n_weights);
  for (int k = 0; k < p->n_parameters; k++)
    for (size_t w = 0; w < (size_t)p->parameters[k]->rows * p->parameters[k]->width; w++)
      all[p->parameters[k]->offset + w] = !(o->settings.frozen && o->settings.frozen[k]);
  copy_bytes(o, mask, all + o->first, o->update.n * sizeof(real));
  arena_free(temporary);
}

optimiser *optimiser_new(mlip_context *c, const mlip_optimiser *settings) {
  arena *a = &c->arena;
  optimiser *o = NEW(a, optimiser, 1);
  *o = (optimiser){.context = c, .device = c->backend->algebra, .settings = *settings};
  band *bands = NULL;
  const int n_bands = cut_into_bands(a, c->potential, settings, &bands);
  const band *own[2] = {bands, bands + n_bands};
  if ((o->n_states = own[1]->state) > INT_MAX)
    fail(a, MLIP_BAD_ARGUMENT, "the model is too large for SOAP; use AdamW");
  if (sharding_of(settings))
    deal_bands(o, bands, n_bands, own);
  o->first = own[0]->offset;

  const size_t n = own[1]->offset - o->first, total = c->potential->graph->n_weights;
  real *mask = new_array(o, n);
  o->update = (update){.n = n,
                       .gradient = new_array(o, n),
                       .momentum = new_array(o, n),
                       .variance = new_array(o, n),
                       .weights = new_array(o, n),
                       .average = new_array(o, n),
                       .mask = mask,
                       .clip = o->device->allocate(c->engine, sizeof(clipping)),
                       .limit = (real)settings->clip,
                       .decay = (real)settings->weight_decay,
                       .step_limit = settings->adam ? 8 : 1,
                       .momentum_memory = settings->adam ? 0.9f : 0.97f,
                       .variance_memory = settings->adam ? 0.999f : 0.99f};
  set_mask(o, mask);
  copy_bytes(o, o->update.weights, c->potential->weights + o->first, n * sizeof(real));
  copy_bytes(o, o->update.average, c->potential->weights + o->first, n * sizeof(real));
  o->soap = soap_new(a, own[0], own[1], o->device, c->engine, &o->update);

  c->plan->hooks = (stage_hooks){fetch_parameters, send_gradients, o};
  if (settings->n_ranks < 2)
    return o;
  if (!c->plan->shards_gradients)
    o->accumulated = new_array(o, total);
  if (!o->device->is_host)
    o->staged = NEW(a, real, MAX(c->plan->n_weight_slots, c->plan->n_gradient_slots));
  o->received = NEW(a, real, MIN(n, c->plan->n_gradient_slots));
  return o;
}

static void take_step(optimiser *o) {
  engine *e = o->context->engine;
  update *u = &o->update;
  o->step++;
  u->unbias_momentum = (real)(1 / (1 - pow(u->momentum_memory, (double)o->step)));
  u->unbias_variance = (real)(1 / (1 - pow(u->variance_memory, (double)o->step)));
  o->device->measure(e, u);
  if (o->starts) {
    real square;
    copy_bytes(o, &square, &u->clip->square, sizeof square);
    square = sum_number(o, square);
    copy_bytes(o, &u->clip->square, &square, sizeof square);
  }
  o->device->clip(e, u);
  soap_enter(o->soap, o->step);
  o->device->normalise(e, u);
  soap_leave(o->soap);
  o->device->descend(e, u);
  o->is_published = false;
}

static void finish_step(optimiser *o) {
  if (!o->is_pending)
    return;
  o->is_pending = false;
  finish_sum(o, 0, o->context->potential->graph->n_weights, false);
  take_step(o);
}

void optimiser_publish(optimiser *o) {
  mlip_context *c = o->context;
  finish_step(o);
  if (o->is_published)
    return;
  if (!c->plan->shards_weights)
    gather_weights(o, 0, c->potential->graph->n_weights, c->backend->weights(c->engine));
  c->backend->refresh(c->engine);
  o->is_published = true;
}

void optimiser_abandon(optimiser *o) {
  if (o->is_pending)
    o->settings.finish_sum(o->settings.user);
}

/* ---- The public calls ---- */

static optimiser *settled_optimiser(mlip_context *c) {
  if (!c->optimiser)
    fail(&c->arena, MLIP_BAD_ARGUMENT, "this context has no optimiser");
  finish_step(c->optimiser);
  return c->optimiser;
}

mlip_status mlip_accumulate(mlip_context *c, const mlip_loss_slopes *slopes, mlip_error *error) {
  if (FAILED(&c->arena))
    return arena_report(&c->arena, error);
  optimiser *o = settled_optimiser(c);
  if (c->plan->shards_gradients && !o->has_gradient)
    o->device->blend(c->engine, o->update.gradient, NULL, o->update.n, 0);
  const real *gradient = gradient_on_device(c, slopes);
  if (!c->plan->shards_gradients)
    o->device->blend(c->engine, o->accumulated ? o->accumulated : o->update.gradient, gradient,
                     c->potential->graph->n_weights, o->has_gradient);
  o->has_gradient = true;
  return MLIP_OK;
}

mlip_status mlip_descend(mlip_context *c, double scale, double rate, double blend, mlip_error *error) {
  if (FAILED(&c->arena))
    return arena_report(&c->arena, error);
  optimiser *o = settled_optimiser(c);
  if (!o->has_gradient)
    fail(&c->arena, MLIP_BAD_ARGUMENT, "a step must follow mlip_accumulate");
  o->has_gradient = c->has_activations = false;
  o->update.scale = (real)scale, o->update.rate = (real)rate, o->update.blend = (real)blend;
  if ((o->is_pending = o->accumulated))
    start_sum(o, o->accumulated, 0, c->potential->graph->n_weights);
  else
    take_step(o);
  return MLIP_OK;
}

mlip_status mlip_use_average(mlip_context *c, bool average, mlip_error *error) {
  if (FAILED(&c->arena))
    return arena_report(&c->arena, error);
  optimiser *o = settled_optimiser(c);
  o->uses_average = average;
  o->is_published = c->has_activations = false;
  return MLIP_OK;
}

/* The step is split so that float32 holds it exactly. */
enum { USUAL_NORM = MLIP_SKIPPED_STEPS + 1, NORMS_SEEN, STEP_HIGH, STEP_LOW, N_COUNTERS, STEP_BITS = 20 };

size_t mlip_part_size(const mlip_context *c, mlip_part part) {
  if (!c->optimiser)
    return 0;
  return part == MLIP_COUNTERS         ? N_COUNTERS
         : part == MLIP_PRECONDITIONER ? c->optimiser->n_states
                                       : c->potential->graph->n_weights;
}

static real *own_share(const optimiser *o, mlip_part part) {
  const update *u = &o->update;
  return (real *[]){u->weights, u->average, u->momentum, u->variance, soap_state(o->soap)}[part];
}

mlip_status mlip_read_part(mlip_context *c, mlip_part part, mlip_real *values, mlip_error *error) {
  if (FAILED(&c->arena))
    return arena_report(&c->arena, error);
  optimiser *o = settled_optimiser(c);
  if (part != MLIP_COUNTERS) {
    gather_to_host(o, part == MLIP_PRECONDITIONER ? o->state_starts : o->starts, own_share(o, part), 0,
                   mlip_part_size(c, part), values);
    return MLIP_OK;
  }
  clipping clip;
  copy_bytes(o, &clip, o->update.clip, sizeof clip);
  values[MLIP_SKIPPED_STEPS] = (real)clip.skipped, values[USUAL_NORM] = clip.usual_norm,
  values[NORMS_SEEN] = (real)clip.norms_seen;
  values[STEP_HIGH] = (real)(o->step >> STEP_BITS), values[STEP_LOW] = (real)(o->step % (1 << STEP_BITS));
  return MLIP_OK;
}

mlip_status mlip_write_part(mlip_context *c, mlip_part part, const mlip_real *values, mlip_error *error) {
  if (FAILED(&c->arena))
    return arena_report(&c->arena, error);
  optimiser *o = settled_optimiser(c);
  o->is_published = c->has_activations = false;
  if (part == MLIP_COUNTERS) {
    const clipping clip = {.usual_norm = values[USUAL_NORM],
                           .norms_seen = (int)values[NORMS_SEEN],
                           .skipped = (int)values[MLIP_SKIPPED_STEPS]};
    copy_bytes(o, o->update.clip, &clip, sizeof clip);
    o->step = ((long)values[STEP_HIGH] << STEP_BITS) + (long)values[STEP_LOW];
    return MLIP_OK;
  }
  const size_t whole[] = {0, mlip_part_size(c, part)},
               *starts = part == MLIP_PRECONDITIONER ? o->state_starts : o->starts;
  const size_t *range = starts ? starts + o->settings.rank : whole;
  copy_bytes(o, own_share(o, part), values + range[0], (range[1] - range[0]) * sizeof(real));
  return MLIP_OK;
}
