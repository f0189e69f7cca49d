/* Sets an optimiser up, and takes its steps: clip the gradient, turn it into SOAP's bases, normalise it as
 * Adam does, turn it back, and descend. backend/algebra.h has the arithmetic. */
#include "training/optimiser.h"

#include <limits.h>

#define DAMPING 3 /* times Nesterov's; with less, fits swing between their rarest frames */

static real *new_array(const optimiser *o, size_t count) {
  return o->device->allocate(o->context->engine, count * sizeof(real));
}

/* The ranks get about equal numbers of weights: a slice goes to the rank in whose fraction its middle lies.
 */
static const slice *first_slice_of(const slice *slices, int n_slices, int rank, int n_ranks) {
  const size_t total = slices[n_slices].offset;
  int k = 0;
  while (k < n_slices && (slices[k].offset + slices[k + 1].offset) * n_ranks < 2 * total * rank)
    k++;
  return &slices[k];
}

static void find_shard_starts(optimiser *o, const slice *slices, int n_slices) {
  arena *a = &o->context->arena;
  const int n_ranks = o->settings.n_ranks;
  o->starts = NEW(a, size_t, n_ranks + 1);
  o->state_starts = NEW(a, size_t, n_ranks + 1);
  o->counts = NEW(a, int, n_ranks);
  for (int rank = 0; rank <= n_ranks; rank++) {
    const slice *first = first_slice_of(slices, n_slices, rank, n_ranks);
    o->starts[rank] = first->offset;
    o->state_starts[rank] = first->state;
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
    o->device->blend(o->context->engine, sums + p->places[t].offset, NULL, n, false); /* zeroes them */
  }
}

/* For this rank's n weights: 0 where one is frozen, else 1. */
static real *new_mask(const optimiser *o, size_t n) {
  const mlip_potential *p = o->context->potential;
  real *mask = new_array(o, n);
  arena *temporary = arena_temporary(&o->context->arena);
  real *of_all = NEW(temporary, real, p->graph->n_weights);
  for (int k = 0; k < p->n_parameters; k++) {
    const tensor *parameter = p->parameters[k];
    for (size_t w = 0; w < (size_t)parameter->rows * parameter->width; w++)
      of_all[parameter->offset + w] = is_frozen(&o->settings, k) ? 0 : 1;
  }
  copy_values(o, mask, of_all + o->first, n);
  arena_free(temporary);
  return mask;
}

static update new_update(const optimiser *o, size_t n) {
  static const update adam = {.step_limit = 8, .momentum_memory = 0.9f, .variance_memory = 0.999f};
  static const update in_eigenbases = {.step_limit = 1, .momentum_memory = 0.97f, .variance_memory = 0.99f};
  update u = o->settings.adam ? adam : in_eigenbases;
  if (o->settings.momentum)
    u.momentum_memory = (real)o->settings.momentum;
  if (!o->settings.adam)
    u.damping = MIN(1, DAMPING * (1 - u.momentum_memory));
  u.n = n;
  u.limit = (real)o->settings.clip;
  u.decay = (real)o->settings.weight_decay;
  u.mask = new_mask(o, n);
  u.gradient = new_array(o, n);
  u.momentum = new_array(o, n);
  u.variance = new_array(o, n);
  u.weights = new_array(o, n);
  u.average = new_array(o, n);
  u.clip = o->device->allocate(o->context->engine, sizeof(clipping));
  const real *first_weights = o->context->potential->weights + o->first;
  copy_values(o, u.weights, first_weights, n);
  copy_values(o, u.average, first_weights, n);
  return u;
}

static void allocate_for_exchanges(optimiser *o) {
  arena *a = &o->context->arena;
  const plan *p = o->context->plan;
  if (!p->shards_gradients)
    o->accumulated = new_array(o, o->context->potential->graph->n_weights);
  if (!o->device->is_host)
    o->staged = NEW(a, real, MAX(p->n_weight_slots, p->n_gradient_slots));
  o->received = NEW(a, real, MIN(o->update.n, p->n_gradient_slots));
}

optimiser *optimiser_new(mlip_context *c, const mlip_optimiser *settings) {
  arena *a = &c->arena;
  if (!(settings->momentum >= 0 && (real)settings->momentum < 1))
    fail(a, MLIP_BAD_ARGUMENT, "the optimiser's momentum must be from 0 to below 1");
  optimiser *o = NEW(a, optimiser, 1);
  *o = (optimiser){.context = c, .device = c->backend->algebra, .settings = *settings};
  slice *slices = NULL;
  const int n_slices = cut_into_slices(a, c->potential, settings, &slices);
  o->n_states = slices[n_slices].state;
  if (o->n_states > INT_MAX)
    fail(a, MLIP_BAD_ARGUMENT, "the model is too large for SOAP; use AdamW");

  const slice *first = slices;
  const slice *end = slices + n_slices;
  if (sharding_of(settings) != MLIP_SHARD_NOTHING) {
    find_shard_starts(o, slices, n_slices);
    first = first_slice_of(slices, n_slices, settings->rank, settings->n_ranks);
    end = first_slice_of(slices, n_slices, settings->rank + 1, settings->n_ranks);
  }
  o->first = first->offset;
  o->update = new_update(o, end->offset - first->offset);
  o->soap = soap_new(a, first, end, o->device, c->engine, &o->update);
  c->plan->hooks =
      (stage_hooks){.fetch_parameters = fetch_parameters, .send_gradients = send_gradients, .user = o};
  if (settings->n_ranks > 1)
    allocate_for_exchanges(o);
  return o;
}

static void take_step(optimiser *o) {
  engine *e = o->context->engine;
  update *u = &o->update;
  o->step++;
  u->unbias_momentum = (real)(1 / (1 - pow(u->momentum_memory, (double)o->step)));
  u->unbias_variance = (real)(1 / (1 - pow(u->variance_memory, (double)o->step)));
  o->device->measure(e, u);
  if (o->starts) { /* the norm is of all shards together */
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

optimiser *idle_optimiser(mlip_context *c) {
  if (!c->optimiser)
    fail(&c->arena, MLIP_BAD_ARGUMENT, "this context has no optimiser");
  finish_step(c->optimiser);
  return c->optimiser;
}

/* ---- The public calls ---- */

mlip_status mlip_accumulate(mlip_context *c, const mlip_loss_slopes *slopes, mlip_error *error) {
  if (FAILED(&c->arena))
    return arena_report(&c->arena, error);
  optimiser *o = idle_optimiser(c);
  if (c->plan->shards_gradients) {
    if (!o->has_gradient)
      o->device->blend(c->engine, o->update.gradient, NULL, o->update.n, false); /* zeroes it */
    gradient_on_device(c, slopes); /* which adds to it, through send_gradients */
  } else {
    const real *gradient = gradient_on_device(c, slopes);
    real *sum = o->accumulated ? o->accumulated : o->update.gradient;
    o->device->blend(c->engine, sum, gradient, c->potential->graph->n_weights, o->has_gradient);
  }
  o->has_gradient = true;
  return MLIP_OK;
}

mlip_status mlip_descend(mlip_context *c, double scale, double rate, double blend, mlip_error *error) {
  if (FAILED(&c->arena))
    return arena_report(&c->arena, error);
  optimiser *o = idle_optimiser(c);
  if (!o->has_gradient)
    fail(&c->arena, MLIP_BAD_ARGUMENT, "a step must follow mlip_accumulate");
  o->has_gradient = false;
  c->has_activations = false;
  o->update.scale = (real)scale;
  o->update.rate = (real)rate;
  o->update.blend = (real)blend;
  o->is_pending = o->accumulated != NULL;
  if (o->is_pending)
    start_sum(o, o->accumulated, 0, c->potential->graph->n_weights);
  else
    take_step(o);
  return MLIP_OK;
}

mlip_status mlip_set_weight_decay(mlip_context *c, double weight_decay, mlip_error *error) {
  if (FAILED(&c->arena))
    return arena_report(&c->arena, error);
  idle_optimiser(c)->update.decay = (real)weight_decay;
  return MLIP_OK;
}

mlip_status mlip_use_average(mlip_context *c, bool average, mlip_error *error) {
  if (FAILED(&c->arena))
    return arena_report(&c->arena, error);
  optimiser *o = idle_optimiser(c);
  o->uses_average = average;
  o->is_published = false;
  c->has_activations = false;
  return MLIP_OK;
}
