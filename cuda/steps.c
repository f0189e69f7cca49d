#include "engine.h"

#include "compile.h"
#include "source.h"

_Static_assert(MOST_OPERANDS == 2 * MAX_OPERANDS, "formula_args must hold any formula's operands");

#define EACH_STEP(p, s)                                                                                      \
  for (const stage *st = (p)->stages; st < (p)->stages + (p)->n_stages; st++)                                \
    for (const step *s = st->steps; s < st->steps + st->n_steps; s++)

void prepare_steps(engine *e) {
  gpu *g = &e->gpu;
  const compiled_formulas compiled = compile_formulas(e->arena, e->plan, g->capability);
  e->kernel_of = compiled.kernel_of;
  e->kernels = NEW(e->arena, CUfunction, compiled.n_kernels);
  LIBRARY(g, cuModuleLoadData(&e->module, compiled.image));
  for (int k = 0; k < compiled.n_kernels; k++)
    e->kernels[k] = gpu_find_kernel(g, e->module, arena_printf(e->arena, "kernel_%d", k));

  size_t largest = 0;
  EACH_STEP(e->plan, s) {
    if (s->op.kind == OP_OUTER)
      largest = MAX(largest, (size_t)s->op.in.at[0].dim * s->op.in.at[0].channels * s->op.in.at[1].channels);
  }
  GPU_RESERVE(g, e->partial_products, largest);
  reserve_shadows(e, true);
}

void reserve_shadows(engine *e, bool fixed_rows) {
  EACH_STEP(e->plan, s) {
    for (int k = 0; k < s->op.out.n; k++) {
      int t = s->op.out.at[k].tensor;
      const tensor *about = &e->graph->tensors[t];
      if (!is_scattered(&s->op, k) || (about->on == ON_FIXED) != fixed_rows)
        continue;
      size_t rows = fixed_rows                              ? about->rows
                    : e->plan->places[t].has_remote_writers ? all_rows(e)
                                                            : e->on.scratch_rows[ON_ATOMS];
      GPU_RESERVE(&e->gpu, e->shadows[t], rows * row_stride(about));
    }
  }
}

void flush_rows(engine *e, fixed *shadow, real *values, int n_rows, int t) {
  const tensor *about = &e->graph->tensors[t];
  const shadow_rows args = {n_rows, row_stride(about), shadow, values,
                            about->on == ON_FIXED ? e->found.device : NULL};
  LAUNCH(&e->gpu, flush_shadow, n_rows, args.width, &args);
}

/* What other tiles add to as well is flushed between stages. */
static bool is_flushed_later(const engine *e, const op *o, int t) {
  return o->on != ON_FIXED &&
         (e->plan->places[t].has_remote_writers || e->plan->places[t].kept == KEPT_SUMMED);
}

static void record_formula(engine *e, const stage *st, const step *s, CUfunction kernel) {
  const op *o = &s->op;
  const kernel_layout layout = layout_of(e->graph, s);
  kernel_call call;
  bind_formula(&e->on, st, s, &call);
  formula_args args = {e->found.device, call.rows, call.n_centres, call.first_edge, {0}, {0}};
  for (int k = 0; k < layout.n_operands; k++) {
    args.base[k] = call.at[k].base, args.index[k] = call.at[k].index;
    if (k < o->in.n || !is_scattered(o, k - o->in.n))
      continue;
    int t = operand_view(o, k).tensor;
    args.base[k] = e->shadows[t] +
                   (call.at[k].base -
                    (e->plan->places[t].has_remote_writers ? e->on.data[t] : tensor_base(&e->on, st, t)));
  }
  gpu_launch_formula(&e->gpu, kernel, layout.loop == LOOP_CENTRES ? call.n_centres : call.rows,
                     lanes_of(&layout), &args);
  for (int k = 0; k < o->out.n; k++) {
    int t = o->out.at[k].tensor;
    const tensor *about = &e->graph->tensors[t];
    if (is_scattered(o, k) && !is_flushed_later(e, o, t))
      flush_rows(e, e->shadows[t], tensor_base(&e->on, st, t),
                 about->on == ON_FIXED ? about->rows : e->on.n_atoms, t);
  }
}

/* Each component is one matrix of a batch. Rows beyond the last edge hold anything, which only an outer
 * product would spread. */
static void record_product(engine *e, const stage *st, const step *s) {
  gpu *g = &e->gpu;
  const op *o = &s->op;
  const factors f = factors_of(o);
  const int rows = op_rows(&e->on, o), n_in = f.x.channels, n_out = f.y.channels, dim = f.x.dim;
  const int x_stride = row_stride(&e->graph->tensors[f.x.tensor]),
            y_stride = row_stride(&e->graph->tensors[f.y.tensor]);
  real *x = tensor_base(&e->on, st, f.x.tensor) + f.x.column,
       *y = tensor_base(&e->on, st, f.y.tensor) + f.y.column;
  real *w = tensor_base(&e->on, st, f.w.tensor);
  const mlip_precision precision = product_precision(o, e->precision);
  if (f.w.map == ROW_ELEMENT) {
    const element_product args = {
        rows,          dim,           n_in,      n_out,         x_stride, y_stride, e->graph->n_elements,
        o->transposed, !s->overwrite, precision, e->on.element, x,        w,        y};
    if (o->kind == OP_LINEAR)
      LAUNCH(g, multiply_by_element, rows, n_out, &args);
    if (o->kind == OP_OUTER)
      LAUNCH(g, outer_by_element, (size_t)args.n_elements * n_in, n_out, &args);
    return;
  }
  if (o->kind == OP_LINEAR) {
    gpu_multiply(g,
                 (matrix_product){rows,
                                  n_out,
                                  n_in,
                                  x,
                                  w,
                                  false,
                                  o->transposed,
                                  y,
                                  !s->overwrite,
                                  {x_stride, o->transposed ? n_in : n_out, y_stride}},
                 (matrix_batch){dim, {n_in, 0, n_out}, precision});
    return;
  }
  const spare_rows spare[] = {{e->on.first_edge + e->on.n_atoms, rows, dim * n_in, x_stride, x},
                              {e->on.first_edge + e->on.n_atoms, rows, dim * n_out, y_stride, y}};
  for (int k = 0; k < 2 && is_on_edges(o->on); k++)
    LAUNCH(g, zero_spare_rows, rows, spare[k].width, &spare[k]);
  gpu_multiply(g,
               (matrix_product){n_in,
                                n_out,
                                rows,
                                x,
                                y,
                                true,
                                false,
                                dim > 1 ? e->partial_products : w,
                                dim == 1,
                                {x_stride, y_stride, n_out}},
               (matrix_batch){dim, {n_in, n_out, n_in * n_out}, precision});
  const partial_sums parts = {n_in * n_out, dim, e->partial_products, w};
  if (dim > 1)
    LAUNCH(g, add_parts, parts.size, 1, &parts);
}

static void record_index(engine *e, const stage *st, const op *o) {
  const index_args args = {op_rows(&e->on, o),
                           is_on_edges(o->on) ? e->on.first_edge + e->on.n_atoms : NULL,
                           tensor_base(&e->on, st, o->in.at[0].tensor),
                           o->in.n > 1 ? tensor_base(&e->on, st, o->in.at[1].tensor) : NULL,
                           (void *)tensor_base(&e->on, st, o->out.at[0].tensor),
                           (real)o->limit};
  LAUNCH(&e->gpu, make_index, args.n_rows, 1, &args);
}

void record_steps(engine *e, int stage_index) {
  const stage *st = &e->plan->stages[stage_index];
  for (int index = 0; index < st->n_steps; index++) {
    const step *s = &st->steps[index];
    if (s->op.kind == OP_TOTAL)
      continue;
    for (int k = 0; k < s->op.out.n; k++) {
      int t = s->op.out.at[k].tensor;
      if (s->clear >> k & 1)
        gpu_zero(&e->gpu, tensor_base(&e->on, st, t), tensor_size(&e->on, t) * sizeof(real));
    }
    switch (s->op.kind) {
    case OP_FORMULA:
      record_formula(e, st, s, e->kernels[e->kernel_of[stage_index][index]]);
      break;
    case OP_LINEAR:
    case OP_OUTER:
      record_product(e, st, s);
      break;
    case OP_INDEX:
      record_index(e, st, &s->op);
      break;
    case OP_TOTAL: /* it has an action of its own */
      break;
    }
  }
}

/* Tells load_tile where a source goes, or collect_tile where a sink is. */
static void bind_role(role r, real *values, tile_sources *sources, tile_sinks *sinks) {
  switch (r) {
  case ROLE_VECTOR:
    sources->vectors = values;
    sinks->vectors = values;
    break;
  case ROLE_ONE:
    sources->one = values;
    break;
  case ROLE_LOSS_BY_ENERGY:
    sources->energy_slope = values;
    break;
  case ROLE_LOSS_BY_FORCE:
    sources->force_slope = values;
    break;
  case ROLE_ENERGY:
    sinks->energy = values;
    break;
  case ROLE_EDGE_FORCE:
    sinks->gradient = values;
    break;
  case ANY_ROLE_OFF_TILES:
    break;
  }
}

static void record_tile(engine *e, int stage_index, bool atom_virials) {
  const stage *st = &e->plan->stages[stage_index];
  const tile *on = &e->on;
  const double *slopes = e->slopes.device;
  edge_lists edges = e->edges;
  if (st->edges == ON_FAR_EDGES)
    edges.near = (int *)edges.listed, edges.first_edge = (int *)edges.list_start;
  tile_sources sources = {.lists = edges,
                          .first_row = on->first_row,
                          .n_atoms = on->n_atoms,
                          .first_edge = e->tile_first_edge,
                          .centre = on->centre,
                          .neighbour_row = on->neighbour_row,
                          .neighbour_element = on->neighbour_element,
                          .pair = on->pair,
                          .by_energy = slopes,
                          .by_virial = slopes ? slopes + structure_slots(e) : NULL,
                          .by_force = slopes ? slopes + 7 * structure_slots(e) : NULL};
  tile_sinks sinks = {.first_row = on->first_row,
                      .n_atoms = on->n_atoms,
                      .first_edge = on->first_edge,
                      .neighbour_row = on->neighbour_row,
                      .force = e->force.device,
                      .virial = e->row_virial,
                      .atom_virial = atom_virials ? e->atom_virial.device : NULL,
                      .found = e->found.device};
  for (role r = 0; r < N_ROLES; r++)
    bind_role(r, role_base(on, st, r), &sources, &sinks);
  LAUNCH(&e->gpu, load_tile, on->n_atoms, GROUP, &sources);
  record_steps(e, stage_index);
  if (sinks.energy || sinks.gradient)
    LAUNCH(&e->gpu, collect_tile, on->n_atoms, GROUP, &sinks);
}

void record_tiles(engine *e, int stage_index, int first_row, int n_rows, bool atom_virials) {
  for (int done = 0, size = tile_size(e, n_rows); done < n_rows; done += size) {
    e->on.first_row = first_row + done;
    e->on.n_atoms = MIN(size, n_rows - done);
    e->on.element = e->edges.row_element + e->on.first_row;
    record_tile(e, stage_index, atom_virials);
  }
}
