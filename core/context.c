#include "context.h"

#include "training/optimiser.h"

#include <stdlib.h>

static mlip_costs costs_of(const plan *p) {
  mlip_costs costs = {.multiply_adds = {count_multiply_adds(p, ON_ATOMS), count_multiply_adds(p, ON_EDGES)}};
  for (int t = 0; t < p->graph->n_tensors; t++)
    if (p->places[t].kept == KEPT_ATOMS)
      costs.kept_bytes += (double)row_stride(&p->graph->tensors[t]) * sizeof(real);
  return costs;
}

static void copy_weights(mlip_context *c) {
  const mlip_potential *p = c->potential;
  const algebra *device = c->backend->algebra;
  real *weights = c->backend->weights(c->engine);
  device->copy(c->engine, weights, p->weights, p->graph->n_weights * sizeof(real));
  if (c->tables)
    tables_write(c->tables, device, c->engine, weights);
  arena_free(&c->table_memory);
  c->backend->refresh(c->engine);
  c->revision = p->revision;
}

static void destroy_engine(mlip_context *c) {
  if (c->engine)
    c->backend->destroy(c->engine);
  arena_free(&c->engine_memory);
  arena_free(&c->table_memory);
  c->engine = NULL;
  c->tables = NULL;
  c->holds = HOLDS_NOTHING;
  c->is_ready = false;
}

static void create_engine(mlip_context *c) {
  arena *a = &c->engine_memory;
  const mlip_potential *p = c->potential;
  const mlip_options *options = &c->options;
  const graph *model = options->training ? p->graph : p->exact;
  if (!options->training && sizeof(real) == sizeof(float) && mlip_number_setting(p, "tables", 0) != 0)
    c->tables = tables_fit(a, &c->table_memory, model, p->weights);
  if (c->tables)
    model = graph_with_tables(a, c->tables);
  const graph *g = graph_derive(a, model, options);
  const size_t budget = options->training ? SIZE_MAX : MAX(g->budget, c->backend->budget);
  c->plan = plan_graph(a, g, budget, sharding_of(options->optimiser));
  c->costs = costs_of(c->plan);
  c->backend->create(a, c->plan, options, &c->engine);
  if (!options->training)
    copy_weights(c);
  c->is_ready = true;
}

bool has_stale_weights(const mlip_context *c) {
  return !c->optimiser && c->revision != c->potential->revision;
}

void update_weights(mlip_context *c) {
  if (c->optimiser)
    optimiser_publish(c->optimiser);
  if (c->is_ready && !has_stale_weights(c))
    return;
  if (c->is_ready && (!c->tables || tables_refit(&c->table_memory, c->tables, c->potential->weights))) {
    copy_weights(c);
  } else {
    destroy_engine(c);
    create_engine(c);
  }
}

static void set_up(mlip_context *c, const mlip_potential *potential, const mlip_options *options) {
  arena *a = &c->arena;
  c->potential = potential;
  c->options = *options;
  c->engine_memory.parent = a;
  c->table_memory.parent = a;
  if (!(options->skin >= 0 && options->skin <= 10))
    fail(a, MLIP_BAD_ARGUMENT, "the skin must be from 0 to 10 Å");
  if ((options->optimiser && !options->training) ||
      (options->moments && (options->training || options->no_forces)) || options->precision > MLIP_FP16)
    fail(a, MLIP_BAD_ARGUMENT, "these options do not go together");
  if (options->training && potential->next)
    fail(a, MLIP_BAD_ARGUMENT, "a committee cannot be trained; train its members");
  const char *note;
  c->backend = choose_backend(a, options, &note);
  create_engine(c);
  c->device = arena_printf(a, "%s%s", c->backend->describe(c->engine), note);
}

/* A context that cannot give plain results is vouched for by one that can. */
static mlip_status check_device(mlip_context *c, const mlip_options *options, mlip_error *error) {
  if (!mlip_on_gpu(c))
    return MLIP_OK;
  if (!options->precision && !c->plan->shares_gradients)
    return check_against_cpu(c, error);
  mlip_options plain = *options;
  plain.precision = MLIP_FULL, plain.optimiser = NULL;
  mlip_context *twin;
  mlip_status status = mlip_context_create(c->potential, &plain, &twin, error);
  mlip_context_free(twin);
  return status;
}

static mlip_status open_context(mlip_context *c, const mlip_potential *potential, const mlip_options *options,
                                mlip_error *error) {
  if (FAILED(&c->arena))
    return arena_report(&c->arena, error);
  set_up(c, potential, options);
  mlip_status status = check_device(c, options, error);
  if (status)
    return status;
  if (FAILED(&c->arena))
    return arena_report(&c->arena, error);
  if (options->optimiser)
    c->optimiser = optimiser_new(c, options->optimiser);
  return potential->next ? mlip_context_create(potential->next, options, &c->next, error) : MLIP_OK;
}

mlip_status mlip_context_create(const mlip_potential *potential, const mlip_options *options,
                                mlip_context **context, mlip_error *error) {
  mlip_context *c = calloc(1, sizeof *c);
  mlip_status status =
      c ? open_context(c, potential, options ? options : &(mlip_options){0}, error) : report_no_memory(error);
  if (status)
    mlip_context_free(c);
  *context = status ? NULL : c;
  return status;
}

void mlip_context_free(mlip_context *c) {
  if (!c)
    return;
  mlip_context_free(c->next);
  if (c->optimiser)
    optimiser_abandon(c->optimiser);
  destroy_engine(c);
  arena_free(&c->arena);
  free(c);
}

const char *mlip_device(const mlip_context *c) {
  return c->device;
}
bool mlip_on_gpu(const mlip_context *c) {
  return c->backend != &cpu_backend;
}
size_t mlip_memory(const mlip_context *c) {
  return c ? c->arena.bytes + c->engine_memory.bytes + mlip_memory(c->next) : 0;
}

mlip_costs mlip_cost(const mlip_context *c) {
  return c->costs;
}
