/* The optimiser. A rank's shard is a run of slices of the weights: it keeps their state, takes their steps,
 * and gives their weights to the other ranks. Without sharding, every rank's shard is the whole.
 * optimiser.c takes steps, state.c reads and writes the state, and shards.c moves values between ranks. */
#pragma once
#include "context.h"
#include "training/soap.h"

typedef struct optimiser {
  mlip_context *context;
  const algebra *device;
  mlip_optimiser settings;

  /* By rank, and one more: where its shard starts among the weights, and in the preconditioner. NULL without
   * sharding. */
  size_t *starts, *state_starts;
  size_t first;    /* this rank's first weight */
  size_t n_states; /* the size of the whole preconditioner */

  /* On the host, for exchanges. */
  int *counts;    /* by rank */
  real *staged;   /* a copy of what a GPU sends or gets */
  real *received; /* this rank's part of a sum */

  update update; /* on this rank's shard; both moments are kept in the eigenbases */
  soap *soap;
  /* All of this rank's gradient, before it is summed over ranks. NULL if that goes straight to `update`. */
  real *accumulated;
  long step;
  bool has_gradient; /* for the next step */
  bool is_pending;   /* a step waits for its sum over ranks, which runs meanwhile */
  bool uses_average;
  bool is_published; /* the engine has the weights in use */
} optimiser;

static inline mlip_sharding sharding_of(const mlip_optimiser *settings) {
  return settings && settings->n_ranks > 1 ? settings->sharding : MLIP_SHARD_NOTHING;
}

optimiser *optimiser_new(mlip_context *c, const mlip_optimiser *settings);
/* Finishes any step, and gives the engine the weights in use. */
void optimiser_publish(optimiser *o);
/* Waits for any sum, so that its buffers can be freed. */
void optimiser_abandon(optimiser *o);
/* The context's optimiser, with any step finished. Fails if there is none. */
optimiser *idle_optimiser(mlip_context *c);

/* Between host and device, in any direction. */
static inline void copy_bytes(const optimiser *o, void *to, const void *from, size_t bytes) {
  if (bytes)
    o->device->copy(o->context->engine, to, from, bytes);
}

static inline void copy_values(const optimiser *o, real *to, const real *from, size_t count) {
  copy_bytes(o, to, from, count * sizeof(real));
}

/* ---- shards.c. Ranges are of the whole array; `starts` says who owns what. ---- */

/* Every rank gets values [first, first + n) at `to`, which is on the host, from the ranks' `own` shards. */
void gather_to_host(optimiser *o, const size_t *starts, const real *own, size_t first, size_t n, real *to);
void gather_weights(optimiser *o, size_t first, size_t n, real *to); /* on the device */
/* Sums `values`, a range of the gradient, over ranks. finish_sum stores this rank's part as the
 * gradient of its update, or adds it to that. */
void start_sum(optimiser *o, const real *values, size_t first, size_t n);
void finish_sum(optimiser *o, size_t first, size_t n, bool add);
real sum_number(optimiser *o, real x); /* over ranks */
