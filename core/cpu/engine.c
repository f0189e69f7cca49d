#include "cpu/engine.h"

#include <limits.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

/* Weights are packed once for all steps on tiles that use them alike. Sharded ones are packed anew for each
 * stage, in the place of the last stage's. */
static void place_packed_weights(engine *e) {
  const plan *p = e->plan;
  real *(*found)[2] = arena_alloc(e->arena, e->graph->n_tensors, sizeof *found), *shared = NULL;
  for (size_t pass = !p->shards_weights, most = 0; pass < 2; pass++) {
    if (p->shards_weights && pass)
      shared = NEW(e->arena, real, most);
    for (int s = 0; s < p->n_stages; s++) {
      size_t used = 0;
      for (int k = 0; k < p->stages[s].n_steps; k++) {
        const op *o = &p->stages[s].steps[k].op;
        if (o->kind != OP_LINEAR)
          continue;
        const tensor *w = &e->graph->tensors[o->in.at[1].tensor];
        const size_t size = ROUND_UP((size_t)w->rows * w->width, 16);
        compiled_product *product = &e->steps[s][k].product;
        real **earlier = &found[o->in.at[1].tensor][o->transposed];
        if (!pass)
          most = MAX(most, used + size);
        product->packs = p->shards_weights || o->on == ON_FIXED || !*earlier;
        product->packed = !pass            ? NULL
                          : shared         ? shared + used
                          : product->packs ? NEW(e->arena, real, size)
                                           : *earlier;
        if (o->on != ON_FIXED)
          *earlier = product->packed;
        used += size;
      }
    }
  }
}

/* These two return the values of workspace that a thread needs. */
static size_t compile_step(engine *e, const instruction_set **sets, mlip_precision precision, const step *s,
                           compiled_step *compiled) {
  switch (s->op.kind) {
  case OP_FORMULA: {
    const kernel_layout layout = layout_of(e->graph, s);
    compile_formula(&e->code, sets, &layout, &compiled->formula);
    return 0; /* e->code keeps count of theirs */
  }
  case OP_LINEAR:
  case OP_OUTER:
    return compile_product(e->graph, s, precision, &compiled->product);
  case OP_INDEX:
  case OP_TOTAL:
    return 0;
  }
  abort();
}

static size_t compile_steps(engine *e, const instruction_set **sets, mlip_precision precision) {
  size_t workspace = 0;
  e->steps = NEW(e->arena, compiled_step *, e->plan->n_stages);
  for (int s = 0; s < e->plan->n_stages; s++) {
    const stage *st = &e->plan->stages[s];
    e->steps[s] = NEW(e->arena, compiled_step, st->n_steps);
    for (int k = 0; k < st->n_steps; k++) {
      const size_t needed = compile_step(e, sets, precision, &st->steps[k], &e->steps[s][k]);
      workspace = MAX(workspace, needed);
    }
  }
  make_executable(&e->code);
  place_packed_weights(e);
  return MAX(workspace, e->code.workspace);
}

/* A tile's features should stay in L2, but each tile also reads all of its stage's weights. */
static void size_tiles(const plan *p, partition *tiles) {
  enum { CACHE = 1 << 20, MANY_WEIGHTS = 1 << 18 };
  size_t atom_bytes = p->scratch_columns[ON_ATOMS] * sizeof(real),
         edge_bytes = p->scratch_columns[ON_EDGES] * sizeof(real);
  tiles->tile_atoms =
      p->graph->n_weights > MANY_WEIGHTS && TILE_ATOMS * atom_bytes < CACHE ? TILE_ATOMS : TILE_ATOMS / 2;
  tiles->tile_edges = (int)MIN(4096, MAX(192, CACHE / 2 / MAX(edge_bytes, 1)));
  tiles->most_near = p->graph->far_cutoff > 0 ? 64 : INT_MAX;
}

static void create(arena *a, const plan *p, const mlip_options *options, engine **created) {
  engine *e = *created = NEW(a, engine, 1);
  const instruction_set *sets[4];
  usable_instruction_sets(a, sets);
  int threads = MIN(options->threads > 0 ? options->threads : omp_get_max_threads(), omp_get_num_procs());
  *e = (engine){.arena = a,
                .plan = p,
                .graph = p->graph,
                .simd = sets[0],
                .code.as.arena = a,
                .weights = NEW(a, real, p->n_weight_slots),

                .partition.max_parts = threads,
                .workers = NEW(a, worker, threads)};
  size_tiles(p, &e->partition);
  size_t workspace = compile_steps(e, sets, options->precision);
  e->data = fixed_tensors(a, p, &cpu_algebra, e, e->weights);
  for (worker *w = e->workers; w < e->workers + threads; w++) {
    w->tile.on = (tile){.plan = p,
                        .data = e->data,
                        .sums = NEW(a, real, p->n_sums),
                        .scratch[ON_ATOMS] = NEW(a, real, (size_t)p->scratch_columns[ON_ATOMS] * TILE_ATOMS),
                        .scratch_rows[ON_ATOMS] = TILE_ATOMS,
                        .first_edge = w->tile.first_edge,
                        .element = w->tile.element};
    w->workspace = NEW(a, real, workspace);
  }
  e->description = arena_printf(a, "cpu (%s, %d thread%s)%s", e->simd->name, threads, threads > 1 ? "s" : "",
                                interpreter_note(e->simd));
}

static void destroy(engine *e) {
  free_executable(&e->code);
}

static const char *describe(const engine *e) {
  return e->description;
}

static real *weights(engine *e) {
  return e->weights;
}

static real *atom_row(engine *e, int t, int atom) {
  int row = e->partition.row_of[atom];
  return row < 0 ? NULL : e->data[t] + (size_t)row * row_stride(&e->graph->tensors[t]);
}

static void reserve_tiles(engine *e) {
  arena *a = e->arena;
  int edges = ROUND_UP(e->partition.max_tile_edges + 1, EDGE_BLOCK);
  bool grows = edges > e->edge_capacity;
  if (grows)
    edges = ROUND_UP(edges + edges / 8, EDGE_BLOCK);
  for (int index = 0; index < e->partition.max_parts; index++) {
    worker *w = &e->workers[index];
    w->tile.part = &e->partition.parts[index];
    RESERVE(a, w->virial, e->n_structures);
    if (!grows)
      continue;
    tile *on = &w->tile.on;
    size_t columns = MAX(e->plan->scratch_columns[ON_EDGES], e->plan->scratch_columns[ON_FAR_EDGES]);
    on->scratch[ON_FAR_EDGES] = RESERVE(a, on->scratch[ON_EDGES], columns * edges);
    RESERVE(a, on->centre, edges);
    RESERVE(a, on->neighbour_row, edges);
    RESERVE(a, on->sum_row, edges);
    RESERVE(a, on->neighbour_element, edges);
    RESERVE(a, on->pair, edges);
  }
  if (grows)
    e->edge_capacity = edges;
}

static void reserve_rows(engine *e) {
  const partition *p = &e->partition;
  size_t widest = sizeof *e->atom_virial;
  for (int t = 0; t < e->graph->n_tensors; t++) {
    const placement *place = &e->plan->places[t];
    if (place->kept != KEPT_ATOMS)
      continue;
    const size_t stride = row_stride(&e->graph->tensors[t]);
    const bool is_exchanged = place->has_remote_writers || place->has_remote_readers;
    RESERVE(e->arena, e->data[t], stride * (is_exchanged ? p->n_rows : p->n_atoms));
    if (is_exchanged)
      widest = MAX(widest, stride * sizeof(real));
  }
  RESERVE(e->arena, e->totals, (size_t)e->n_structures * e->plan->widest_total);
  RESERVE(e->arena, e->force, p->n_rows);
  RESERVE(e->arena, e->exported, widest * e->ranks.n_exports);
}

static void set_sites(engine *e, const site_set *sites, const double *positions) {
  e->ranks =
      sites->domain.reach > 0 ? neighbours_search(e->arena, &e->lists, sites, positions) : sites->domain;
  const mlip_domain *d = &e->ranks;
  const int *first_atom = sites->first_atom, n_structures = sites->n_structures;
  partition *p = &e->partition;
  e->n_structures = n_structures;
  partition_build(e->arena, p, d, positions, first_atom, n_structures, e->graph->cutoff);
  RESERVE(e->arena, e->structure, p->n_atoms);
  for (int s = 0; s < n_structures; s++)
    for (int atom = first_atom[s]; atom < first_atom[s + 1]; atom++)
      if (p->row_of[atom] >= 0)
        e->structure[p->row_of[atom]] = s;
  RESERVE(e->arena, e->export_rows, d->n_exports);
  for (int k = 0; k < d->n_exports; k++)
    e->export_rows[k] = p->row_of[d->exports[k]];
  reserve_tiles(e);
  reserve_rows(e);
}

static void gather_results(const engine *e, const mlip_results *out) {
  const partition *p = &e->partition;
  memset(out->energy, 0, e->n_structures * sizeof(double));
  for (int atom = 0; atom < e->ranks.n_atoms; atom++) {
    static const double none[6];
    int row = p->row_of[atom];
    const double *sums = row < 0 ? none : e->force[row];
    if (row >= 0)
      out->energy[e->structure[row]] += sums[3];
    if (out->forces)
      memcpy(out->forces + 3 * (size_t)atom, sums, 3 * sizeof(double));
    if (out->atom_energies)
      out->atom_energies[atom] = sums[3];
    if (out->atom_virials)
      memcpy(out->atom_virials + 6 * (size_t)atom, row < 0 ? none : e->atom_virial[row], sizeof none);
  }
  for (int k = 0; k < 6 * e->n_structures && out->virial; k++) {
    out->virial[k] = 0;
    for (int index = 0; index < p->n_parts; index++)
      out->virial[k] += e->workers[index].virial[k / 6][k % 6];
  }
}

static void compute(engine *e, const double *positions, const int *elements, const mlip_results *out) {
  e->positions = positions;
  e->elements = elements;
  e->wants_virial = out->virial;
  e->wants_atom_virials = out->atom_virials;
  if (out->atom_virials)
    RESERVE(e->arena, e->atom_virial, e->partition.n_rows);
  run_forward(e);
  for (int index = 0; index < e->partition.n_parts; index++) {
    const int *sites = e->workers[index].culprits;
    if (sites[0] < 0)
      continue;
    bool is_sane = is_sane_position(positions + 3 * (size_t)sites[0]);
    fail_structure(e->arena, 0, sites[0], sites[1],
                   sites[1] >= 0 ? SAME_SPOT_CAUSE
                   : is_sane     ? BAD_ELEMENT_CAUSE
                                 : BAD_POSITION_CAUSE);
  }
  gather_results(e, out);
}

static real *gradient(engine *e, const mlip_loss_slopes *loss_by) {
  e->loss_by = loss_by;
  for (int atom = 0; atom < e->ranks.n_atoms; atom++)
    for (int c = 0; c < 3; c++)
      e->force[e->partition.row_of[atom]][c] = loss_by->forces ? loss_by->forces[3 * (size_t)atom + c] : 0;
  run_gradient(e);
  return merged_sums(e);
}

const backend cpu_backend = {.budget = 2048 / sizeof(real),
                             .create = create,
                             .destroy = destroy,
                             .describe = describe,
                             .weights = weights,
                             .refresh = run_refresh,
                             .set_sites = set_sites,
                             .compute = compute,
                             .atom_row = atom_row,
                             .gradient = gradient,
                             .algebra = &cpu_algebra};
