/* The CPU back end as the core sees it. It compiles a plan's steps, sizes the buffers for each set of sites,
 * and hands out the results of a pass. */
#include "cpu/engine.h"
#include "cpu/processor.h"

#include <limits.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

/* ---- Setting up for a plan ---- */

static size_t packed_size(const graph *g, const op *linear) {
  const tensor *w = &g->tensors[factors_of(linear).w.tensor];
  return ROUND_UP((size_t)w->rows * w->width, LINE_VALUES);
}

/* Weights are packed once for all steps on tiles that use them alike. A step on fixed rows packs its own each
 * time that it runs. */
static void place_packed_weights(engine *e) {
  typedef struct {
    real *plain, *transposed;
  } packings;
  packings *on_tiles = NEW(e->arena, packings, e->graph->n_tensors); /* by tensor */
  for (int s = 0; s < e->plan->n_stages; s++) {
    for (int k = 0; k < e->plan->stages[s].n_steps; k++) {
      const op *o = &e->plan->stages[s].steps[k].op;
      if (o->kind != OP_LINEAR)
        continue;
      compiled_product *product = &e->steps[s][k].product;
      packings *of_w = &on_tiles[factors_of(o).w.tensor];
      real **earlier = o->transposed ? &of_w->transposed : &of_w->plain;
      product->packs = o->on == ON_FIXED || !*earlier;
      product->packed = product->packs ? NEW(e->arena, real, packed_size(e->graph, o)) : *earlier;
      if (o->on != ON_FIXED)
        *earlier = product->packed;
    }
  }
}

static size_t packed_size_of_stage(const graph *g, const stage *st) {
  size_t size = 0;
  for (const step *s = st->steps; s < st->steps + st->n_steps; s++)
    if (s->op.kind == OP_LINEAR)
      size += packed_size(g, &s->op);
  return size;
}

/* Sharded weights are packed anew for each stage, in the place of the last stage's. */
static void place_sharded_packed_weights(engine *e) {
  const plan *p = e->plan;
  size_t largest = 0;
  for (int s = 0; s < p->n_stages; s++)
    largest = MAX(largest, packed_size_of_stage(e->graph, &p->stages[s]));
  real *place = NEW(e->arena, real, largest);
  for (int s = 0; s < p->n_stages; s++) {
    real *next = place;
    for (int k = 0; k < p->stages[s].n_steps; k++) {
      const op *o = &p->stages[s].steps[k].op;
      if (o->kind != OP_LINEAR)
        continue;
      e->steps[s][k].product.packs = true;
      e->steps[s][k].product.packed = next;
      next += packed_size(e->graph, o);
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
    return compile_product(e->graph, s, precision, generates_code(e->simd) ? &e->code.as : NULL,
                           &compiled->product);
  case OP_INDEX:
  case OP_TOTAL:
  case OP_LATTICE_SUM:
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
  make_executable(&e->code.as);
  if (e->plan->shards_weights)
    place_sharded_packed_weights(e);
  else
    place_packed_weights(e);
  return MAX(workspace, e->code.workspace);
}

/* The weights that every tile reads, whatever its elements. Tables, which have no name, do not count. */
static size_t shared_weight_bytes(const graph *g) {
  size_t count = 0;
  for (const tensor *t = g->tensors; t < g->tensors + g->n_tensors; t++)
    if (t->role == ROLE_PARAMETER && t->extent == FOR_ALL_ELEMENTS && *t->name)
      count += (size_t)t->rows * t->width;
  return count * sizeof(real);
}

/* A tile's features should stay in L2, but each tile also reads all of its stage's weights. */
static void size_tiles(const plan *p, partition *tiles) {
  enum {
    CACHE_BYTES = 1 << 20,
    MANY_WEIGHTS = 1 << 18,
    HUGE_WEIGHT_BYTES = 12 << 20,
    FEWEST_EDGES = 192,
    MOST_EDGES = 4096,
    USUAL_NEAR_EDGES = 64 /* of an atom */
  };
  const size_t atom_bytes = p->scratch_columns[ON_ATOMS] * sizeof(real);
  const size_t edge_bytes = p->scratch_columns[ON_EDGES] * sizeof(real);
  const bool large_tiles_pay = p->graph->n_weights > MANY_WEIGHTS && TILE_ATOMS * atom_bytes < CACHE_BYTES;
  const size_t edges_in_half_the_cache = CACHE_BYTES / 2 / MAX(edge_bytes, 1);
  tiles->tile_atoms = large_tiles_pay ? TILE_ATOMS : TILE_ATOMS / 2;
  tiles->tile_edges = (int)MIN(MOST_EDGES, MAX(FEWEST_EDGES, edges_in_half_the_cache));
  /* Such weights come from memory for each tile, which costs more than if its features do. */
  if (shared_weight_bytes(p->graph) > HUGE_WEIGHT_BYTES) {
    tiles->tile_atoms = TILE_ATOMS;
    tiles->tile_edges = (int)MAX((size_t)tiles->tile_edges, TILE_ATOMS * atom_bytes / MAX(edge_bytes, 1));
  }
  tiles->most_near = p->graph->far_cutoff > 0 ? USUAL_NEAR_EDGES : INT_MAX;
}

/* What depends on the number of edges is left to reserve_tiles. */
static void set_up_worker(engine *e, worker *w, size_t workspace) {
  const plan *p = e->plan;
  const size_t atom_scratch = (size_t)p->scratch_columns[ON_ATOMS] * TILE_ATOMS;
  w->tile.on = (tile){.plan = p,
                      .data = e->data,
                      .sums = NEW(e->arena, real, p->n_sums),
                      .scratch[ON_ATOMS] = NEW(e->arena, real, atom_scratch),
                      .scratch_rows[ON_ATOMS] = TILE_ATOMS,
                      .first_edge = w->tile.first_edge,
                      .element = w->tile.element};
  w->workspace = NEW(e->arena, real, workspace);
}

int count_threads(const mlip_options *options) {
  return MIN(options->threads > 0 ? options->threads : omp_get_max_threads(), omp_get_num_procs());
}

/* The radial tables' room takes no memory until it is written. */
static real *reserve_weights(arena *a, const plan *p) {
  real *weights = NULL;
  RESERVE(a, weights, p->n_weight_slots);
  return memset(weights, 0, (p->n_weight_slots - p->graph->n_table_values) * sizeof(real));
}

static void create(arena *a, plan *p, const mlip_options *options, engine **created) {
  engine *e = NEW(a, engine, 1);
  *created = e;
  const instruction_set *sets[MOST_INSTRUCTION_SETS + 1];
  usable_instruction_sets(a, sets);
  const int threads = count_threads(options);
  *e = (engine){.arena = a,
                .plan = p,
                .graph = p->graph,
                .simd = sets[0],
                .code.as.arena = a,
                .inner_reach = find_inner_reach(p->graph),
                .weights = reserve_weights(a, p),
                .partition.max_parts = threads,
                .workers = NEW(a, worker, threads)};
  size_tiles(p, &e->partition);
  const size_t workspace = compile_steps(e, sets, options->precision);
  e->data = fixed_tensors(a, p, &cpu_algebra, e, e->weights);
  for (int index = 0; index < threads; index++)
    set_up_worker(e, &e->workers[index], workspace);
  e->description = arena_printf(a, "cpu (%s, %d thread%s)%s", e->simd->name, threads, threads > 1 ? "s" : "",
                                interpreter_note(e->simd));
}

static void destroy(engine *e) {
  free_executable(&e->code.as);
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

/* ---- Setting up for a set of sites ---- */

/* A stage has near edges or far ones, so one scratch serves both. */
static void reserve_edges(engine *e, tile *on, int capacity) {
  arena *a = e->arena;
  const size_t columns = MAX(e->plan->scratch_columns[ON_EDGES], e->plan->scratch_columns[ON_FAR_EDGES]);
  RESERVE(a, on->scratch[ON_EDGES], columns * capacity);
  on->scratch[ON_FAR_EDGES] = on->scratch[ON_EDGES];
  RESERVE(a, on->centre, capacity);
  RESERVE(a, on->neighbour_row, capacity);
  RESERVE(a, on->sum_row, capacity);
  RESERVE(a, on->neighbour_element, capacity);
  RESERVE(a, on->pair, capacity);
}

static void reserve_tiles(engine *e) {
  for (int index = 0; index < e->partition.max_parts; index++) {
    worker *w = &e->workers[index];
    w->tile.part = &e->partition.parts[index];
    RESERVE(e->arena, w->virial, e->n_structures);
  }
  const int needed = edge_rows(e->partition.max_tile_edges);
  if (needed <= e->edge_capacity)
    return;
  const int capacity = ROUND_UP(needed + needed / 8, EDGE_BLOCK); /* with an eighth to spare */
  for (int index = 0; index < e->partition.max_parts; index++)
    reserve_edges(e, &e->workers[index].tile.on, capacity);
  e->edge_capacity = capacity;
}

static void reserve_rows(engine *e) {
  const partition *p = &e->partition;
  size_t widest = sizeof *e->atom_virial; /* of the rows that go between ranks, in bytes */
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
  const int *first_atom = sites->first_atom;
  const int n_structures = sites->n_structures;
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

/* ---- Passes ---- */

static void gather_atoms(const engine *e, const mlip_results *out) {
  static const double ZEROS[6]; /* for an atom that the domain leaves out */
  memset(out->energy, 0, e->n_structures * sizeof(double));
  for (int atom = 0; atom < e->ranks.n_atoms; atom++) {
    const int row = e->partition.row_of[atom];
    const double *sums = row < 0 ? ZEROS : e->force[row];
    if (row >= 0)
      out->energy[e->structure[row]] += sums[ENERGY_COLUMN];
    if (out->forces)
      memcpy(out->forces + 3 * (size_t)atom, sums, 3 * sizeof(double));
    if (out->atom_energies)
      out->atom_energies[atom] = sums[ENERGY_COLUMN];
    if (out->atom_virials)
      memcpy(out->atom_virials + 6 * (size_t)atom, row < 0 ? ZEROS : e->atom_virial[row], 6 * sizeof(double));
  }
}

static void gather_virials(const engine *e, double *virials) {
  memset(virials, 0, 6 * sizeof(double) * e->n_structures);
  for (int index = 0; index < e->partition.n_parts; index++)
    for (int s = 0; s < e->n_structures; s++)
      for (int c = 0; c < 6; c++)
        virials[6 * s + c] += e->workers[index].virial[s][c];
}

static const char *cause_of_failure(const engine *e, const int culprits[2]) {
  if (culprits[1] >= 0)
    return SAME_SPOT_CAUSE;
  return is_sane_position(e->positions + 3 * (size_t)culprits[0]) ? BAD_ELEMENT_CAUSE : BAD_POSITION_CAUSE;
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
    const int *culprits = e->workers[index].culprits;
    if (culprits[0] >= 0)
      fail_structure(e->arena, 0, culprits[0], culprits[1], cause_of_failure(e, culprits));
  }
  gather_atoms(e, out);
  if (out->virial)
    gather_virials(e, out->virial);
}

static real *gradient(engine *e, const mlip_loss_slopes *loss_by) {
  e->loss_by = loss_by;
  for (int atom = 0; atom < e->ranks.n_atoms; atom++)
    for (int c = 0; c < 3; c++)
      e->force[e->partition.row_of[atom]][c] = loss_by->forces ? loss_by->forces[3 * (size_t)atom + c] : 0;
  run_gradient(e);
  return merged_sums(e);
}

enum { KEPT_BYTES_PER_ATOM = 1792 };

const backend cpu_backend = {.budget = KEPT_BYTES_PER_ATOM / sizeof(real),
                             .table_budget = 160 << 20,
                             .create = create,
                             .destroy = destroy,
                             .describe = describe,
                             .weights = weights,
                             .refresh = run_refresh,
                             .set_sites = set_sites,
                             .find_shortest_edges = find_shortest_edges,
                             .compute = compute,
                             .atom_row = atom_row,
                             .gradient = gradient,
                             .algebra = &cpu_algebra};
