/* Rows, neighbour lists and buffers for a new domain or batch. Only this may allocate or wait midway. */
#include "engine.h"

#include <limits.h>
#include <string.h>

/* The smallest capacity that holds `needed`, of a fixed series that grows by 1 / `fineness` at a time. */
static int capacity_for(int needed, int fineness) {
  int capacity = 0;
  while (capacity < needed)
    capacity += ROUND_UP(EDGE_BLOCK + capacity / fineness, EDGE_BLOCK);
  return capacity;
}

/* Spare rows cost as much as atoms. The other counts vary more, and to spare them costs little. */
enum { FINE = 16, COARSE = 4 };

static bool sees_halo(const mlip_domain *d, int atom) {
  for (int k = 0; k < d->n_neighbours[atom]; k++) {
    int site = d->neighbours[atom][k];
    if (site >= d->n_atoms && site < d->n_sites && d->site_atom[site] >= d->n_atoms)
      return true;
  }
  return false;
}

enum { ABSENT = -1, INTERIOR, BOUNDARY, N_PARTS };

static int part_for(const mlip_domain *d, int atom) {
  if (!is_present(d, atom))
    return ABSENT;
  return d->n_halo && !d->reach && sees_halo(d, atom) ? BOUNDARY : INTERIOR;
}

/* row_of holds each atom's part at first, and then its row. */
static void assign_rows(engine *e, const mlip_domain *d) {
  int *row_of = RESERVE(e->arena, e->row_of, d->n_atoms + d->n_halo);
  for (int atom = 0; atom < d->n_atoms; atom++)
    row_of[atom] = part_for(d, atom);
  for (int k = 0; k < d->n_exports; k++)
    row_of[d->exports[k]] = BOUNDARY;
  int count[N_PARTS] = {0};
  for (int atom = 0; atom < d->n_atoms; atom++)
    if (row_of[atom] != ABSENT)
      count[row_of[atom]]++;
  e->capacity.interior = capacity_for(count[INTERIOR], FINE);
  e->capacity.boundary = capacity_for(count[BOUNDARY], FINE);
  e->capacity.halo = capacity_for(d->n_halo, COARSE);
  int next[N_PARTS] = {[INTERIOR] = 0, [BOUNDARY] = e->capacity.interior};
  for (int atom = 0; atom < d->n_atoms; atom++)
    if (row_of[atom] != ABSENT)
      row_of[atom] = next[row_of[atom]]++;
  for (int slot = 0; slot < d->n_halo; slot++)
    row_of[d->n_atoms + slot] = own_rows(e) + slot;
}

/* A spare row has the site -1, and belongs to the spare structure. */
static void upload_rows(engine *e, const mlip_domain *d, const int *first_atom) {
  gpu *g = &e->gpu;
  MIRROR_RESERVE(g, e->row_site, own_rows(e));
  MIRROR_RESERVE(g, e->row_structure, all_rows(e));
  MIRROR_RESERVE(g, e->site_row, d->n_sites);
  MIRROR_RESERVE(g, e->export_rows, d->n_exports);
  memset(e->row_site.host, -1, own_rows(e) * sizeof(int));
  for (int row = 0; row < all_rows(e); row++)
    e->row_structure.host[row] = row < own_rows(e) ? e->capacity.structures : 0;
  int structure = 0;
  for (int atom = 0; atom < d->n_atoms; atom++) {
    while (atom >= first_atom[structure + 1])
      structure++;
    if (e->row_of[atom] < 0)
      continue;
    e->row_site.host[e->row_of[atom]] = atom;
    e->row_structure.host[e->row_of[atom]] = structure;
  }
  for (int site = 0; site < d->n_sites; site++) {
    const int atom = site < d->n_atoms ? site : d->site_atom[site];
    e->site_row.host[site] = atom >= 0 && atom < d->n_atoms + d->n_halo ? e->row_of[atom] : -1;
  }
  for (int k = 0; k < d->n_exports; k++)
    e->export_rows.host[k] = e->row_of[d->exports[k]];
  UPLOAD(g, e->row_site, own_rows(e));
  UPLOAD(g, e->row_structure, all_rows(e));
  UPLOAD(g, e->site_row, d->n_sites);
  UPLOAD(g, e->export_rows, d->n_exports);
}

void upload_positions(engine *e, const double *positions) {
  size_t n = e->ranks.n_sites;
  for (size_t site = 0; site < n; site++) {
    memcpy(e->positions.host + 3 * site, positions + 3 * site, 3 * sizeof(double));
    if (!is_sane_position(positions + 3 * site) && e->site_row.host[site] >= 0)
      fail_structure(e->arena, 0, (int)site, -1, BAD_POSITION_CAUSE);
  }
  UPLOAD(&e->gpu, e->positions, 3 * n);
}

static void reserve_scan(engine *e, int n) {
  size_t bytes;
  CUDA(&e->gpu, prefix_sum(NULL, &bytes, NULL, NULL, n, e->gpu.stream));
  e->scan_bytes = MAX(e->scan_bytes, bytes);
  GPU_RESERVE(&e->gpu, e->scan_work, e->scan_bytes);
}

/* Sorts the sites into bins, and brings each row's number of neighbours to the host. */
static void count_neighbours(engine *e, double reach) {
  gpu *g = &e->gpu;
  cell_list_args *c = &e->cells;
  const int n_sites = e->ranks.n_sites;
  const int n_bins = (int)bins_for(n_sites);
  c->n_sites = n_sites;
  c->n_rows = own_rows(e);
  c->mask = n_bins - 1;
  c->reach = reach;
  c->positions = e->positions.device;
  c->site_row = e->site_row.device;
  c->row_site = e->row_site.device;
  c->row_structure = e->row_structure.device;
  c->n_listed = e->n_listed.device;
  c->listed = NULL;
  GPU_RESERVE(g, c->bin_count, n_bins + 1);
  GPU_RESERVE(g, c->bin_start, n_bins + 1);
  GPU_RESERVE(g, c->slot, n_sites);
  GPU_RESERVE(g, c->unordered, n_sites);
  GPU_RESERVE(g, c->sorted, n_sites);
  reserve_scan(e, n_bins + 1);
  gpu_zero(g, c->bin_count, (n_bins + 1) * sizeof(int));
  LAUNCH(g, count_bins, n_sites, 1, c);
  CUDA(g, prefix_sum(e->scan_work, &e->scan_bytes, c->bin_count, c->bin_start, n_bins + 1, g->stream));
  LAUNCH(g, fill_bins, n_sites, 1, c);
  LAUNCH(g, order_bins, n_sites, 1, c);
  LAUNCH(g, search_bins, c->n_rows, 1, c);
  DOWNLOAD(g, e->n_listed, c->n_rows);
  gpu_wait(g);
}

/* The caller's lists, for a domain that has no reach. */
static void copy_lists(engine *e, const mlip_domain *d, int total) {
  MIRROR_RESERVE(&e->gpu, e->listed, total);
  int *next = e->listed.host;
  for (int row = 0; row < own_rows(e); row++) {
    for (int k = 0; k < e->n_listed.host[row]; k++) {
      const int site = d->neighbours[e->row_site.host[row]][k];
      if (site < 0 || site >= d->n_sites || e->site_row.host[site] < 0)
        fail(e->arena, MLIP_BAD_ARGUMENT, UNKNOWN_SITE, site);
      *next++ = site;
    }
  }
  UPLOAD(&e->gpu, e->listed, total);
}

static void build_lists(engine *e, const mlip_domain *d, const double *positions) {
  gpu *g = &e->gpu;
  const int rows = own_rows(e);
  MIRROR_RESERVE(g, e->n_listed, rows);
  MIRROR_RESERVE(g, e->list_start, rows + 1);
  int *count = e->n_listed.host;
  int *start = e->list_start.host;
  const int *row_site = e->row_site.host;
  if (d->reach) {
    upload_positions(e, positions);
    count_neighbours(e, d->reach);
  }
  start[0] = 0;
  for (int row = 0; row < rows; row++) {
    if (!d->reach)
      count[row] = row_site[row] < 0 ? 0 : d->n_neighbours[row_site[row]];
    if (d->reach && count[row] > MAX_NEIGHBOURS)
      fail_structure(e->arena, 0, row_site[row], -1, CROWDED_CAUSE);
    if (count[row] > INT_MAX / 2 - start[row])
      fail(e->arena, MLIP_NO_MEMORY, "over 2^30 pairs of neighbours on one GPU; use more GPUs");
    start[row + 1] = start[row] + count[row];
  }
  UPLOAD(g, e->list_start, rows + 1);
  if (!d->reach) {
    copy_lists(e, d, start[rows]);
    return;
  }
  GPU_RESERVE(g, e->listed.device, start[rows]);
  e->cells.list_start = e->list_start.device;
  e->cells.listed = e->listed.device;
  LAUNCH(g, search_bins, rows, 1, &e->cells);
}

static int most_tile_edges(const engine *e, int first_row, int n_rows) {
  const int *start = e->list_start.host + first_row;
  const int size = tile_size(e, n_rows);
  int most = 0;
  for (int row = 0; row < n_rows; row += size)
    most = MAX(most, start[MIN(row + size, n_rows)] - start[row]);
  return most;
}

/* Scratch has whole cache lines in each column, so that each tensor in it starts on one. */
static void reserve_tiles(engine *e) {
  gpu *g = &e->gpu;
  capacity *c = &e->capacity;
  tile *on = &e->on;
  const int most_edges =
      MAX(most_tile_edges(e, 0, c->interior), most_tile_edges(e, c->interior, c->boundary));
  c->tile_edges = capacity_for(1 + most_edges, COARSE);
  on->n_edges = c->tile_edges;
  on->scratch_rows[ON_ATOMS] = ROUND_UP(MAX(tile_size(e, c->interior), tile_size(e, c->boundary)), SLAB);
  on->scratch_rows[ON_EDGES] = ROUND_UP(c->tile_edges, SLAB);
  on->scratch_rows[ON_FAR_EDGES] = on->scratch_rows[ON_EDGES];
  for (domain rows = 0; rows < N_DOMAINS; rows++)
    if (rows != ON_FIXED)
      GPU_RESERVE(g, on->scratch[rows], (size_t)e->plan->scratch_columns[rows] * on->scratch_rows[rows]);
  GPU_RESERVE(g, e->tile_first_edge, on->scratch_rows[ON_ATOMS] + 1);
  GPU_RESERVE(g, on->centre, c->tile_edges);
  GPU_RESERVE(g, on->neighbour_row, c->tile_edges);
  GPU_RESERVE(g, on->neighbour_element, c->tile_edges);
  GPU_RESERVE(g, on->pair, c->tile_edges);
  on->first_edge = e->tile_first_edge;
  on->sum_row = on->neighbour_row;
}

static void reserve_edges(engine *e) {
  gpu *g = &e->gpu;
  edge_lists *l = &e->edges;
  const int rows = own_rows(e);
  l->n_rows = rows;
  l->n_elements = e->graph->n_elements;
  l->cutoff = e->graph->cutoff;
  l->positions = e->positions.device;
  l->elements = e->elements.device;
  l->site_row = e->site_row.device;
  l->row_site = e->row_site.device;
  l->row_structure = e->row_structure.device;
  l->list_start = e->list_start.device;
  l->listed = e->listed.device;
  l->found = e->found.device;
  GPU_RESERVE(g, l->near, e->list_start.host[rows]);
  GPU_RESERVE(g, l->n_near, rows + 1);
  GPU_RESERVE(g, l->first_edge, rows + 1);
  GPU_RESERVE(g, l->row_element, rows);
  reserve_scan(e, rows + 1);
}

/* The last pass may yet read the old copy, and spare rows must be zero. */
static void reserve_copy(engine *e, int t) {
  const size_t bytes = (size_t)own_rows(e) * row_stride(&e->graph->tensors[t]) * sizeof(real);
  gpu_wait(&e->gpu);
  e->copies[t] = gpu_reserve(&e->gpu, e->copies[t], bytes, true);
  memset(e->copies[t], 0, bytes);
}

/* The tensors that are kept between stages, and the messages that carry their rows. */
static void reserve_kept_tensors(engine *e) {
  gpu *g = &e->gpu;
  size_t widest_row = VIRIAL_WIDTH * sizeof(double);
  for (int t = 0; t < e->graph->n_tensors; t++) {
    const placement *place = &e->plan->places[t];
    if (place->kept != KEPT_ATOMS)
      continue;
    const size_t stride = row_stride(&e->graph->tensors[t]);
    GPU_RESERVE(g, e->on.data[t], stride * (place->has_remote_readers ? all_rows(e) : own_rows(e)));
    if (is_copied(e->graph->tensors[t].role))
      reserve_copy(e, t);
    if (place->has_remote_writers || place->has_remote_readers)
      widest_row = MAX(widest_row, stride * sizeof(real));
  }
  const size_t message = widest_row * MAX(e->ranks.n_exports, e->ranks.n_halo);
  MIRROR_RESERVE(g, e->outgoing, message);
  MIRROR_RESERVE(g, e->incoming, message);
}

static void reserve_sums(engine *e) {
  gpu *g = &e->gpu;
  const size_t own = own_rows(e);
  const size_t n_totals = structure_slots(e) * e->plan->widest_total;
  MIRROR_RESERVE(g, e->feature_totals, n_totals);
  RESERVE(e->arena, e->summed, n_totals);
  MIRROR_RESERVE(g, e->force, FORCE_WIDTH * (size_t)all_rows(e));
  MIRROR_RESERVE(g, e->totals, count_structure_values(e));
  GPU_RESERVE(g, e->row_virial, VIRIAL_WIDTH * own);
  if (e->plan->n_sums)
    MIRROR_RESERVE(g, e->loss_derivatives, count_structure_values(e) + 3 * own);
}

void lay_out(engine *e, const site_set *sites, const double *positions) {
  const mlip_domain *d = &sites->domain;
  e->ranks = *d;
  e->n_structures = sites->n_structures;
  e->capacity.has_ranks = d->exchange != NULL;
  e->capacity.sums_ranks = d->sum != NULL;
  e->capacity.structures = capacity_for(sites->n_structures, COARSE);
  assign_rows(e, d);
  MIRROR_RESERVE(&e->gpu, e->positions, 3 * (size_t)d->n_sites);
  MIRROR_RESERVE(&e->gpu, e->elements, d->n_sites);
  upload_rows(e, d, sites->first_atom);
  build_lists(e, d, positions);
  reserve_tiles(e);
  reserve_orders(e);
  reserve_partial_products(e);
  reserve_edges(e);
  reserve_kept_tensors(e);
  reserve_atom_accumulators(e);
  reserve_sums(e);
}
