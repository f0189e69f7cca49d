#include "neighbours/neighbours.h"

#include <string.h>

struct binned_site {
  double x[3];
  uint32_t line; /* tells apart the lines of cubes that share a bin */
  int site;
};

/* The sites round one cube, laid out for vector instructions. */
enum { BLOCK = 32 };
struct site_block {
  double x[3][BLOCK];
  int site[BLOCK];
};

/* A counting sort of the sites of structure s. Returns the mask of its bin numbers. */
static uint32_t sort_into_bins(arena *a, neighbour_list *list, const site_set *set, int s,
                               const double *positions) {
  const int first = set->first_atom[s], n_atoms = set->first_atom[s + 1] - first;
  const int n = n_atoms + set->first_image[s + 1] - set->first_image[s];
  const uint32_t n_bins = bins_for(n);
  int *start = memset(RESERVE(a, list->bin_start, n_bins + 2), 0, (n_bins + 2) * sizeof(int));
  RESERVE(a, list->binned, n);
  for (int placing = 0; placing < 2; placing++) {
    for (int k = 0; k < n; k++) {
      int site = k < n_atoms ? first + k : set->first_image[s] + k - n_atoms;
      if (k >= n_atoms && set->domain.site_atom[site] < 0)
        continue;
      const double *x = positions + 3 * (size_t)site;
      if (!is_sane_position(x))
        fail_structure(a, 0, site, -1, BAD_POSITION_CAUSE);
      cube c = cube_of(x, 1 / set->domain.reach);
      uint32_t line = line_of(c.y, c.z), bin = bin_of(c.x, line, n_bins - 1);
      if (placing)
        list->binned[start[bin + 1]++] = (struct binned_site){{x[0], x[1], x[2]}, line, site};
      else
        start[bin + 2]++;
    }
    for (uint32_t bin = 0; !placing && bin < n_bins; bin++)
      start[bin + 2] += start[bin + 1];
  }
  return n_bins - 1;
}

/* Collects the sites of a cube and of the 26 round it. Returns the number of blocks. */
static size_t gather_blocks(arena *a, neighbour_list *list, cube c, uint32_t mask) {
  size_t n = 0;
  for (int k = 0; k < 9; k++) {
    uint32_t line = line_of(c.y + k % 3 - 1, c.z + k / 3 - 1);
    for (uint32_t done = 0, run; done < 3; done += run) {
      uint32_t bin = bin_of(c.x - 1 + done, line, mask);
      run = MIN(3 - done, mask + 1 - bin);
      const struct binned_site *s = list->binned + list->bin_start[bin],
                               *end = list->binned + list->bin_start[bin + run];
      for (GROW(a, list->blocks, (n + (end - s)) / BLOCK + 1); s < end; n += s++->line == line) {
        struct site_block *b = &list->blocks[n / BLOCK];
        for (int axis = 0; axis < 3; axis++)
          b->x[axis][n % BLOCK] = s->x[axis];
        b->site[n % BLOCK] = s->site;
      }
    }
  }
  for (; n % BLOCK; n++)
    list->blocks[n / BLOCK].x[0][n % BLOCK] = INFINITY;
  return n / BLOCK;
}

/* Lists the sites of the blocks that are within reach of an atom, and counts them. */
__attribute__((target_clones("avx512f", "avx2", "default"))) static int
pick_neighbours(const struct site_block *blocks, size_t n_blocks, struct binned_site atom, double reach,
                int *found) {
  int count = 0;
  for (const struct site_block *b = blocks; b < blocks + n_blocks; b++) {
    uint64_t near = 0;
    for (uint64_t k = 0; k < BLOCK; k++)
      near |=
          (uint64_t)(square_distance(atom.x, (double[]){b->x[0][k], b->x[1][k], b->x[2][k]}) < reach * reach)
          << k;
    for (; near; near &= near - 1) {
      found[count] = b->site[__builtin_ctzll(near)];
      count += found[count] != atom.site;
    }
  }
  return count;
}

mlip_domain neighbours_search(arena *a, neighbour_list *list, const site_set *set, const double *positions) {
  mlip_domain d = set->domain;
  d.n_neighbours = RESERVE(a, list->n_neighbours, d.n_atoms);
  d.neighbours = RESERVE(a, list->neighbours, d.n_atoms);
  RESERVE(a, list->first_index, d.n_atoms);
  size_t count = 0;
  for (int s = 0; s < set->n_structures; s++) {
    const uint32_t mask = sort_into_bins(a, list, set, s, positions);
    cube gathered = {0};
    size_t n_blocks = 0;
    for (int k = 0; k < list->bin_start[mask + 1]; k++) {
      const struct binned_site atom = list->binned[k];
      if (atom.site >= d.n_atoms)
        continue;
      const cube c = cube_of(atom.x, 1 / d.reach);
      if (!n_blocks || memcmp(&c, &gathered, sizeof c))
        n_blocks = gather_blocks(a, list, gathered = c, mask);
      int *found = GROW(a, list->indices, count + n_blocks * BLOCK) + count;
      list->n_neighbours[atom.site] = pick_neighbours(list->blocks, n_blocks, atom, d.reach, found);
      if (list->n_neighbours[atom.site] > MAX_NEIGHBOURS)
        fail_structure(a, 0, atom.site, -1, CROWDED_CAUSE);
      list->first_index[atom.site] = count;
      count += list->n_neighbours[atom.site];
    }
  }
  for (int atom = 0; atom < d.n_atoms; atom++)
    list->neighbours[atom] = list->indices + list->first_index[atom];
  d.reach = 0;
  return d;
}
