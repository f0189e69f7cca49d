#include "cpu/partition.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Ten bits, each moved to three times its place. */
static uint32_t spread_bits(uint32_t x) {
  x = (x | x << 16) & 0x030000ff;
  x = (x | x << 8) & 0x0300f00f;
  x = (x | x << 4) & 0x030c30c3;
  return (x | x << 2) & 0x09249249;
}

static int compare(const void *a, const void *b) {
  uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
  return (x > y) - (x < y);
}

/* Sorts atoms, held in the low half of each word, by their Morton code. */
static void sort_spatially(uint64_t *atoms, int n, const double *positions, double cutoff) {
  if (n <= 2 * TILE_ATOMS)
    return;
  double low[3] = {INFINITY, INFINITY, INFINITY};
  for (int k = 0; k < n; k++)
    for (int c = 0; c < 3; c++)
      low[c] = MIN(positions[3 * atoms[k] + c], low[c]);
  for (int k = 0; k < n; k++) {
    uint64_t code = 0;
    for (int c = 0; c < 3; c++) {
      double cube = (positions[3 * atoms[k] + c] - low[c]) / cutoff;
      code |= spread_bits(cube >= 0 && cube < 1e9 ? (uint32_t)cube & 1023 : 0) << c;
    }
    atoms[k] |= code << 32;
  }
  qsort(atoms, n, sizeof *atoms, compare);
}

static int atom_in_row(const partition *p, int row) {
  return (int)(p->order[row] & 0xffffffff);
}

/* Parts of equal work. An atom's own ops cost about as much as twenty neighbours. */
static void cut_parts(partition *p, const mlip_domain *d) {
  enum { ATOM_COST = 20 };
  double total = 0, done = 0;
  for (int row = 0; row < p->n_atoms; row++)
    total += ATOM_COST + d->n_neighbours[atom_in_row(p, row)];
  p->n_parts = MAX(1, MIN(p->max_parts, p->n_atoms / PART_ATOMS));
  for (int k = 0, row = 0; k < p->n_parts; k++) {
    p->parts[k].first_row = row;
    while (row < p->n_atoms && done * p->n_parts < total * (k + 1))
      done += ATOM_COST + d->n_neighbours[atom_in_row(p, row++)];
    p->parts[k].n_atoms = row - p->parts[k].first_row;
  }
}

static void cut_tiles(arena *a, partition *p, part *q) {
  RESERVE(a, q->tile_start, q->n_atoms + 1)[0] = q->n_tiles = 0;
  for (int first = 0, end; first < q->n_atoms; first = end) {
    /* Two last tiles of a similar size run better than a full one and a sliver. */
    int left = q->n_atoms - first;
    int most = first + (left <= p->tile_atoms ? left : MIN(p->tile_atoms, ROUND_UP(left / 2, 6)));
    size_t edges = 0;
    for (end = first; end < most; end++)
      if ((edges += MIN(q->list_start[end + 1] - q->list_start[end], (size_t)p->most_near)) >
              (size_t)p->tile_edges &&
          end > first)
        break;
    p->max_tile_edges = MAX(p->max_tile_edges, (int)(q->list_start[end] - q->list_start[first]));
    q->tile_start[++q->n_tiles] = end;
  }
}

static int add_site(arena *a, partition *p, int index, const mlip_domain *d, int source) {
  part *q = &p->parts[index];
  int atom = source < d->n_atoms ? source : d->site_atom[source];
  if (atom < 0 || atom >= d->n_atoms + d->n_halo || p->row_of[atom] < 0)
    fail(a, MLIP_BAD_ARGUMENT, UNKNOWN_SITE, source);
  int row = p->row_of[atom], sum_row = row;
  if (!part_holds(p, index, row)) {
    if (p->proxy_of[row] < q->first_proxy) {
      int proxy = p->n_rows - p->n_atoms - p->n_halo;
      GROW(a, p->proxy_target, proxy + 1)[proxy] = row;
      p->proxy_of[row] = p->n_rows++;
    }
    sum_row = p->proxy_of[row];
  }
  GROW(a, q->sites, q->n_sites + 1)[q->n_sites] = (part_site){source, row, sum_row, 0};
  return p->local_site[source] = q->n_sites++;
}

static void fill_part(arena *a, partition *p, int index, const mlip_domain *d) {
  part *q = &p->parts[index];
  q->n_sites = 0;
  q->first_proxy = p->n_rows;
  RESERVE(a, q->list_start, q->n_atoms + 1)[0] = 0;
  for (int i = 0; i < q->n_atoms; i++) {
    int atom = atom_in_row(p, q->first_row + i);
    add_site(a, p, index, d, atom);
    q->list_start[i + 1] = q->list_start[i] + d->n_neighbours[atom];
  }
  int *next = RESERVE(a, q->candidates, q->list_start[q->n_atoms]);
  for (int i = 0; i < q->n_atoms; i++) {
    int atom = q->sites[i].source;
    for (const int *site = d->neighbours[atom], *end = site + d->n_neighbours[atom]; site < end; site++) {
      if (*site < 0 || *site >= d->n_sites)
        fail(a, MLIP_BAD_ARGUMENT, UNKNOWN_SITE, *site);
      *next++ = p->local_site[*site] >= 0 ? p->local_site[*site] : add_site(a, p, index, d, *site);
    }
  }
  for (int k = 0; k < q->n_sites; k++)
    p->local_site[q->sites[k].source] = -1;
  q->n_proxies = p->n_rows - q->first_proxy;
  RESERVE(a, q->near, q->list_start[q->n_atoms]);
  RESERVE(a, q->n_near, q->n_atoms);
  RESERVE(a, q->positions, q->n_sites);
  cut_tiles(a, p, q);
}

void partition_build(arena *a, partition *p, const mlip_domain *d, const double *positions,
                     const int *first_atom, int n_structures, double cutoff) {
  if (!p->parts)
    p->parts = NEW(a, part, p->max_parts);
  RESERVE(a, p->order, d->n_atoms);
  p->n_atoms = p->max_tile_edges = 0;
  for (int s = 0; s < n_structures; s++) {
    int first_row = p->n_atoms;
    for (int atom = first_atom[s]; atom < first_atom[s + 1]; atom++)
      if (d->n_neighbours[atom] >= 0)
        p->order[p->n_atoms++] = atom;
    sort_spatially(p->order + first_row, p->n_atoms - first_row, positions, cutoff);
  }
  p->n_halo = d->n_halo;
  p->n_rows = p->n_atoms + p->n_halo;
  memset(RESERVE(a, p->row_of, d->n_atoms + d->n_halo), -1, d->n_atoms * sizeof(int));
  for (int row = 0; row < p->n_atoms; row++)
    p->row_of[atom_in_row(p, row)] = row;
  for (int slot = 0; slot < d->n_halo; slot++)
    p->row_of[d->n_atoms + slot] = p->n_atoms + slot;
  memset(RESERVE(a, p->local_site, d->n_sites), -1, d->n_sites * sizeof(int));
  memset(RESERVE(a, p->proxy_of, p->n_rows), -1, p->n_rows * sizeof(int));
  cut_parts(p, d);
  for (int index = 0; index < p->n_parts; index++)
    fill_part(a, p, index, d);
}
