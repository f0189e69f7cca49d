/* Times the variants of the heaviest kernels. The sample runs twice. The first run weighs the kernels, and in
 * the second each launch is a contest: its variants start from the same values, and every tensor that they
 * write is compared with what the plain variant wrote. */
#include "base/clock.h"
#include "kernels/compare.h"
#include "variants.h"

#include <stdlib.h>
#include <string.h>

#define COMPILING_SECONDS 4 /* after these, no further kernel's variants are compiled */
#define LEAST_SHARE 0.01    /* of the time of all generated kernels */
#define LEAST_GAIN 0.03     /* that a variant needs over the default */
#define TOLERANCE 1e-3      /* of a tensor's largest value */
#define NEGLIGIBLE 1e-6     /* for tensors whose terms cancel */
enum { ROUNDS = 3 };        /* the fastest counts, since other ranks may be using the GPU */

typedef struct {
  char variant;
  kernel kernel;
  double milliseconds; /* of all its launches */
  bool spills, disagrees;
} contestant;

typedef struct {
  double weight;                      /* the default's milliseconds */
  contestant contestants[N_VARIANTS]; /* the plain one first */
  int n_contestants;                  /* 0 if there is no contest */
} contest;

/* A tensor or an accumulator that a launch writes, and two copies. */
typedef struct {
  char *values, *before, *expected;
  size_t n, bytes;
  bool is_fixed;
} output;

typedef struct tuner {
  arena memory; /* it has no parent, so failures come back here first */
  sample sample;
  gpu *gpu;          /* the sample's */
  contest *contests; /* by kernel */
  cudaEvent_t start, end;
  MIRRORED(extremes) most;
  char *copies;
  output outputs[MOST_ADDRESSES]; /* of the present launch */
  int n_outputs;
} tuner;

typedef struct {
  const stage *stage;
  const launch *launch;
} staged_launch;

/* ---- A launch's outputs ---- */

static void mark_outputs(const launch *l, const task *t, bool *is_written) {
  if (t->kind == TASK_STEP) {
    const op *o = &t->step.op;
    for (int slot = 0; slot < o->out.n; slot++)
      is_written[find_address(l, address_of(o, o->in.n + slot))] = true;
    return;
  }
  is_written[find_address(l, (address){.tensor = t->tensor})] = true;
  if (t->kind == TASK_FLUSH)
    is_written[find_address(l, (address){.tensor = t->tensor, .of_accumulator = true})] = true;
}

static void find_outputs(tuner *t, const staged_launch *at) {
  const engine *e = &t->sample.engine;
  const launch *l = at->launch;
  bool is_written[MOST_ADDRESSES] = {0};
  for (int k = 0; k < l->n_tasks; k++)
    mark_outputs(l, &l->tasks[k], is_written);
  t->n_outputs = 0;
  for (int k = 0; k < l->n_addresses; k++) {
    if (!is_written[k])
      continue;
    const address a = l->addresses[k];
    const size_t n = tensor_size(&e->on, a.tensor);
    t->outputs[t->n_outputs++] = (output){.values = pointer_for(e, at->stage, a),
                                          .n = n,
                                          .bytes = n * (a.of_accumulator ? sizeof(fixed) : sizeof(real)),
                                          .is_fixed = a.of_accumulator};
  }
}

static void save_outputs(tuner *t) {
  size_t bytes = 0;
  for (const output *o = t->outputs; o < t->outputs + t->n_outputs; o++)
    bytes += 2 * ROUND_UP(o->bytes, CACHE_LINE);
  char *next = GPU_RESERVE(t->gpu, t->copies, bytes);
  for (output *o = t->outputs; o < t->outputs + t->n_outputs; o++) {
    o->before = next;
    o->expected = next + ROUND_UP(o->bytes, CACHE_LINE);
    next += 2 * ROUND_UP(o->bytes, CACHE_LINE);
    gpu_copy(t->gpu, o->before, o->values, o->bytes);
  }
}

static void restore_outputs(tuner *t) {
  for (const output *o = t->outputs; o < t->outputs + t->n_outputs; o++)
    gpu_copy(t->gpu, o->values, o->before, o->bytes);
}

static void expect_outputs(tuner *t) {
  for (const output *o = t->outputs; o < t->outputs + t->n_outputs; o++)
    gpu_copy(t->gpu, o->expected, o->values, o->bytes);
}

static bool is_as_expected(tuner *t, const output *o) {
  const compared_values args = {.n = o->n,
                                .n_threads = COMPARING_THREADS * t->gpu->n_multiprocessors,
                                .is_fixed = o->is_fixed,
                                .before = o->before,
                                .expected = o->expected,
                                .found = o->values,
                                .most = t->most.device};
  gpu_zero(t->gpu, args.most, sizeof *args.most);
  LAUNCH(t->gpu, compare_values, args.n_threads, 1, &args);
  DOWNLOAD(t->gpu, t->most, 1);
  gpu_wait(t->gpu);
  double largest;
  double difference;
  memcpy(&largest, &t->most.host->largest, sizeof largest);
  memcpy(&difference, &t->most.host->difference, sizeof difference);
  return difference <= TOLERANCE * largest + NEGLIGIBLE;
}

/* ---- Contests ---- */

static float time_launch(tuner *t, const staged_launch *at, const kernel *k) {
  gpu *g = t->gpu;
  CUDA(g, cudaEventRecord(t->start, g->stream));
  record_generated(&t->sample.engine, at->stage, at->launch, k);
  CUDA(g, cudaEventRecord(t->end, g->stream));
  gpu_wait(g);
  float milliseconds;
  CUDA(g, cudaEventElapsedTime(&milliseconds, t->start, t->end));
  return milliseconds;
}

static void compare_contestants(tuner *t, const staged_launch *at, contest *c) {
  engine *e = &t->sample.engine;
  record_generated(e, at->stage, at->launch, &c->contestants[0].kernel);
  expect_outputs(t);
  for (contestant *next = c->contestants + 1; next < c->contestants + c->n_contestants; next++) {
    restore_outputs(t);
    record_generated(e, at->stage, at->launch, &next->kernel);
    for (const output *o = t->outputs; o < t->outputs + t->n_outputs; o++)
      next->disagrees |= !is_as_expected(t, o);
  }
}

/* They take turns, so that a change of the GPU's clock favours none. The plain one comes last, and later
 * launches go on from its results. */
static void time_contestants(tuner *t, const staged_launch *at, contest *c) {
  float least[N_VARIANTS];
  for (int round = 0; round < ROUNDS; round++) {
    for (int k = c->n_contestants - 1; k >= 0; k--) {
      restore_outputs(t);
      const float milliseconds = time_launch(t, at, &c->contestants[k].kernel);
      least[k] = round ? fminf(least[k], milliseconds) : milliseconds;
    }
  }
  for (int k = 0; k < c->n_contestants; k++)
    c->contestants[k].milliseconds += least[k];
}

/* The sample has one tile, so the engine is still set to that when its recording pauses for this. */
static void run_contest(engine *e, const void *argument) {
  const staged_launch *at = argument;
  tuner *t = e->tuner;
  contest *c = &t->contests[at->launch->kernel];
  if (!c->n_contestants) {
    c->weight += time_launch(t, at, &e->kernels[at->launch->kernel]);
    return;
  }
  find_outputs(t, at);
  save_outputs(t);
  compare_contestants(t, at, c);
  time_contestants(t, at, c);
}

void record_contest(engine *e, const stage *st, const launch *l) {
  staged_launch *at = NEW(e->arena, staged_launch, 1);
  *at = (staged_launch){.stage = st, .launch = l};
  gpu_pause(&e->gpu, (host_task){run_contest, at});
}

/* ---- Who takes part ---- */

static bool spills(gpu *g, CUfunction function) {
  int bytes;
  LIBRARY(g, cuFuncGetAttribute(&bytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, function));
  return bytes > 0;
}

/* `rivals` gets the module with the variants other than the default, if there are any. */
static void enter_contestants(tuner *t, int k, CUmodule *rivals) {
  engine *e = &t->sample.engine;
  arena *a = &t->memory;
  const char *variants = distinct_variants(a, &e->kernel_list, k);
  if (strlen(variants) == 1)
    return;
  const char *source = source_of_rivals(a, &e->kernel_list, k, variants);
  LIBRARY(t->gpu, cuModuleLoadData(rivals, compile_source(a, source, t->gpu->capability).image));
  contest *c = &t->contests[k];
  for (const char *v = variants; *v; v++) {
    const kernel found =
        *v == DEFAULT_VARIANT ? e->kernels[k] : find_variant(e, *rivals, name_of_rival(a, k, *v), k, *v);
    c->contestants[c->n_contestants++] =
        (contestant){.variant = *v, .kernel = found, .spills = spills(t->gpu, found.function)};
  }
}

/* From the heaviest kernel down. */
static void enter_all(tuner *t, int n_kernels, CUmodule *rivals) {
  const double deadline =
      seconds_now() + number_from_environment(&t->memory, "MLIP_CUDA_TUNING_SECONDS", COMPILING_SECONDS);
  double total = 0;
  for (int k = 0; k < n_kernels; k++)
    total += t->contests[k].weight;
  do {
    int heaviest = 0;
    for (int k = 0; k < n_kernels; k++)
      if (t->contests[k].weight > t->contests[heaviest].weight)
        heaviest = k;
    if (t->contests[heaviest].weight <= LEAST_SHARE * total)
      return;
    t->contests[heaviest].weight = 0;
    enter_contestants(t, heaviest, &rivals[heaviest]);
  } while (seconds_now() < deadline);
}

/* ---- Who wins ---- */

static double handicapped_time(const contestant *c) {
  return c->milliseconds * (c->variant == DEFAULT_VARIANT ? 1 - LEAST_GAIN : 1);
}

static bool beats(const contestant *c, const contestant *other) {
  if (c->disagrees)
    return false;
  if (c->spills != other->spills)
    return other->spills;
  return handicapped_time(c) < handicapped_time(other);
}

static char winner_of(const contest *c) {
  if (!c->n_contestants)
    return DEFAULT_VARIANT;
  const contestant *best = &c->contestants[0];
  for (int k = 1; k < c->n_contestants; k++)
    if (beats(&c->contestants[k], best))
      best = &c->contestants[k];
  return best->variant;
}

static mlip_status hold_contests(tuner *t, engine *e) {
  if (FAILED(&t->memory))
    return t->memory.status;
  const int n_kernels = e->kernel_list.n_kernels;
  t->contests = NEW(&t->memory, contest, n_kernels);
  open_sample(&t->sample, &t->memory, e);
  t->sample.engine.tuner = t;
  t->gpu = &t->sample.engine.gpu;
  MIRROR_RESERVE(t->gpu, t->most, 1);
  CUDA(t->gpu, cudaEventCreate(&t->start));
  CUDA(t->gpu, cudaEventCreate(&t->end));
  run_sample(&t->sample);
  enter_all(t, n_kernels, e->rivals);
  run_sample(&t->sample);
  for (int k = 0; k < n_kernels; k++)
    e->variants[k] = winner_of(&t->contests[k]);
  return MLIP_OK;
}

bool time_variants(engine *e) {
  tuner t = {0};
  gpu_wait(&e->gpu); /* for the weights, since the sample has a stream of its own */
  const mlip_status status = hold_contests(&t, e);
  if (t.start)
    cudaEventDestroy(t.start);
  if (t.end)
    cudaEventDestroy(t.end);
  close_engine(&t.sample.engine);
  arena_free(&t.memory);
  if (status && status != MLIP_NO_MEMORY)
    fail(e->arena, status, "%s", t.memory.error.message);
  return !status;
}
