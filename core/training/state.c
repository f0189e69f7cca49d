/* Reads and writes the parts of an optimiser's state, for checkpoints. Each part is whole, however the ranks
 * shard it. */
#include "training/optimiser.h"

/* The values of MLIP_COUNTERS, as checkpoints hold them. The step is split so that float32 holds it exactly.
 */
enum { USUAL_NORM = MLIP_SKIPPED_STEPS + 1, NORMS_SEEN, STEP_HIGH, STEP_LOW, N_COUNTERS };
enum { STEP_BASE = 1 << 20 };

typedef struct {
  size_t size;
  real *shard;          /* this rank's, on the device; NULL for the counters */
  const size_t *starts; /* of each rank's shard; NULL without sharding */
} stored_part;

static stored_part find_part(const optimiser *o, mlip_part part) {
  const size_t n_weights = o->context->potential->graph->n_weights;
  switch (part) {
  case MLIP_RAW:
    return (stored_part){.size = n_weights, .shard = o->update.weights, .starts = o->starts};
  case MLIP_AVERAGE:
    return (stored_part){.size = n_weights, .shard = o->update.average, .starts = o->starts};
  case MLIP_MOMENTUM:
    return (stored_part){.size = n_weights, .shard = o->update.momentum, .starts = o->starts};
  case MLIP_VARIANCE:
    return (stored_part){.size = n_weights, .shard = o->update.variance, .starts = o->starts};
  case MLIP_PRECONDITIONER:
    return (stored_part){.size = o->n_states, .shard = soap_state(o->soap), .starts = o->state_starts};
  case MLIP_COUNTERS:
    return (stored_part){.size = N_COUNTERS};
  case MLIP_N_PARTS:
    break;
  }
  return (stored_part){0};
}

size_t mlip_part_size(const mlip_context *c, mlip_part part) {
  return c->optimiser ? find_part(c->optimiser, part).size : 0;
}

static void read_counters(const optimiser *o, real *values) {
  clipping clip;
  copy_bytes(o, &clip, o->update.clip, sizeof clip);
  values[MLIP_SKIPPED_STEPS] = (real)clip.skipped;
  values[USUAL_NORM] = clip.usual_norm;
  values[NORMS_SEEN] = (real)clip.norms_seen;
  values[STEP_HIGH] = (real)(o->step / STEP_BASE);
  values[STEP_LOW] = (real)(o->step % STEP_BASE);
}

static void write_counters(optimiser *o, const real *values) {
  const clipping clip = {.usual_norm = values[USUAL_NORM],
                         .norms_seen = (int)values[NORMS_SEEN],
                         .skipped = (int)values[MLIP_SKIPPED_STEPS]};
  copy_bytes(o, o->update.clip, &clip, sizeof clip);
  o->step = (long)values[STEP_HIGH] * STEP_BASE + (long)values[STEP_LOW];
}

mlip_status mlip_read_part(mlip_context *c, mlip_part part, mlip_real *values, mlip_error *error) {
  if (FAILED(&c->arena))
    return arena_report(&c->arena, error);
  optimiser *o = idle_optimiser(c);
  const stored_part stored = find_part(o, part);
  if (part == MLIP_COUNTERS)
    read_counters(o, values);
  else
    gather_to_host(o, stored.starts, stored.shard, 0, stored.size, values);
  return MLIP_OK;
}

mlip_status mlip_write_part(mlip_context *c, mlip_part part, const mlip_real *values, mlip_error *error) {
  if (FAILED(&c->arena))
    return arena_report(&c->arena, error);
  optimiser *o = idle_optimiser(c);
  o->is_published = false;
  c->has_activations = false;
  const stored_part stored = find_part(o, part);
  if (part == MLIP_COUNTERS) {
    write_counters(o, values);
  } else {
    const size_t first = stored.starts ? stored.starts[o->settings.rank] : 0;
    const size_t end = stored.starts ? stored.starts[o->settings.rank + 1] : stored.size;
    copy_values(o, stored.shard, values + first, end - first);
  }
  return MLIP_OK;
}
