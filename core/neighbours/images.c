#include "neighbours/neighbours.h"

#include <limits.h>
#include <math.h>
#include <string.h>

static double dot(const double *u, const double *v) {
  return u[0] * v[0] + u[1] * v[1] + u[2] * v[2];
}

static void add_multiple(double *u, double factor, const double *v) {
  for (int k = 0; k < 3; k++)
    u[k] += factor * v[k];
}

/* Takes whole multiples of the vectors from each other while that shortens one. The lattice is the same,
 * but a strongly sheared cell becomes compact and needs few images. */
static void reduce(double cell[3][3], int n) {
  for (int sweep = 0, changed = 1; changed && sweep < 100; sweep++) {
    changed = 0;
    for (int i = 0; i < n; i++)
      for (int j = 0; j < n; j++) {
        double overlap = dot(cell[i], cell[j]) / dot(cell[j], cell[j]);
        if (i == j || !(fabs(overlap) > 0.6))
          continue;
        add_multiple(cell[i], -round(overlap), cell[j]);
        changed = 1;
      }
  }
}

/* dual[i] · cell[j] = δ_ij, within the span of the n vectors; 1/|dual[i]| is the cell's thickness. */
static void dual_basis(double cell[3][3], int n, double dual[3][3]) {
  for (int i = 0; i < n; i++) {
    double rest[3][3];
    for (int j = 0; j < n; j++) { /* Gram-Schmidt, with vector i last */
      memcpy(rest[j], cell[(i + 1 + j) % n], sizeof rest[j]);
      for (int k = 0; k < j; k++)
        add_multiple(rest[j], -dot(rest[j], rest[k]) / dot(rest[k], rest[k]), rest[k]);
    }
    for (int k = 0; k < 3; k++)
      dual[i][k] = rest[n - 1][k] / dot(rest[n - 1], rest[n - 1]);
  }
}

/* Wraps the atoms of structure `index` into its cell, and appends the images within `cutoff` of it. */
static void add_images(arena *a, batch_sites *b, const mlip_structure *s, int index, double cutoff) {
  const int first = b->first_atom[index];
  double cell[3][3] = {{0}}, dual[3][3] = {{0}}, reach[3] = {0}, cells_in_reach = 1;
  int n = 0;
  for (int k = 0; k < 3; k++)
    if (s->periodic[k]) {
      if (!is_sane_position(s->cell[k]))
        fail_structure(a, index, -1, -1, "has a cell that is not finite");
      memcpy(cell[n++], s->cell[k], sizeof cell[0]);
    }
  if (n == 0)
    return;
  reduce(cell, n);
  dual_basis(cell, n, dual);
  for (int k = 0; k < n; k++) {
    reach[k] = cutoff * sqrt(dot(dual[k], dual[k]));
    cells_in_reach *= 1 + 2 * reach[k];
  }
  if (!(cells_in_reach < MAX_NEIGHBOURS))
    fail_structure(a, index, -1, -1,
                   "has a periodic cell that is flat or tiny; are its vectors given, in Å?");

  for (int atom = first; atom < first + s->n_atoms; atom++) {
    double x[3];
    int low[3] = {0}, high[3] = {0};
    size_t count = 1;
    memcpy(x, b->positions + 3 * (size_t)atom, sizeof x);
    for (int k = 0; k < n; k++) {
      double fraction = dot(x, dual[k]), turns = floor(fraction);
      add_multiple(x, -turns, cell[k]);
      low[k] = (int)ceil(-reach[k] - (fraction - turns));
      high[k] = (int)floor(1 + reach[k] - (fraction - turns));
      count *= high[k] - low[k] + 1;
    }
    memcpy(b->positions + 3 * (size_t)atom, x, sizeof x);
    size_t site = b->set.domain.n_sites;
    if (site + count > INT_MAX)
      fail_structure(a, index, -1, -1, "has more than 2^31 periodic images");
    GROW(a, b->positions, 3 * (site + count));
    GROW(a, b->site_atom, site + count);
    for (int i = low[0]; i <= high[0]; i++)
      for (int j = low[1]; j <= high[1]; j++)
        for (int k = low[2]; k <= high[2]; k++) {
          if (!i && !j && !k)
            continue;
          for (int c = 0; c < 3; c++)
            b->positions[3 * site + c] = x[c] + i * cell[0][c] + j * cell[1][c] + k * cell[2][c];
          b->site_atom[site++] = atom;
        }
    b->set.domain.n_sites = (int)site;
  }
}

static void copy_elements(batch_sites *b, const mlip_structure *structures) {
  const mlip_domain *d = &b->set.domain;
  for (int s = 0; s < b->set.n_structures; s++)
    for (int i = 0; i < structures[s].n_atoms; i++)
      b->elements[b->first_atom[s] + i] = structures[s].elements[i];
  for (int site = d->n_atoms; site < d->n_sites; site++)
    b->elements[site] = b->elements[b->site_atom[site]];
}

void sites_build(arena *a, batch_sites *b, const mlip_structure *structures, int n, double reach) {
  RESERVE(a, b->first_atom, n + 1)[0] = 0;
  for (int s = 0; s < n; s++) {
    if (structures[s].n_atoms > INT_MAX / 4 - b->first_atom[s])
      fail(a, MLIP_BAD_ARGUMENT, "a batch may hold at most %d atoms", INT_MAX / 4);
    b->first_atom[s + 1] = b->first_atom[s] + structures[s].n_atoms;
  }
  int n_atoms = RESERVE(a, b->first_image, n + 1)[0] = b->first_atom[n];
  b->set =
      (site_set){{.n_atoms = n_atoms, .n_sites = n_atoms, .reach = reach}, n, b->first_atom, b->first_image};
  RESERVE(a, b->positions, 3 * (size_t)n_atoms);
  RESERVE(a, b->anchors, 3 * (size_t)n_atoms);
  RESERVE(a, b->site_atom, n_atoms);
  RESERVE(a, b->built, n);
  for (int s = 0; s < n; s++) {
    b->built[s] = structures[s];
    for (int i = 0, atom = b->first_atom[s]; i < structures[s].n_atoms; i++, atom++) {
      const double *x = structures[s].positions + 3 * (size_t)i;
      if (!is_sane_position(x))
        fail_structure(a, s, i, -1, BAD_POSITION_CAUSE);
      for (int c = 0; c < 3; c++)
        b->positions[3 * atom + c] = b->anchors[3 * atom + c] = x[c];
      b->site_atom[atom] = atom;
    }
    add_images(a, b, &structures[s], s, reach);
    b->first_image[s + 1] = b->set.domain.n_sites;
  }
  size_t n_sites = b->set.domain.n_sites;
  b->set.domain.site_atom = b->site_atom;
  RESERVE(a, b->elements, n_sites);
  copy_elements(b, structures);
  RESERVE(a, b->offsets, 3 * n_sites);
  for (size_t k = 0; k < 3 * n_sites; k++)
    b->offsets[k] = b->positions[k] - b->anchors[3 * (size_t)b->site_atom[k / 3] + k % 3];
}

static bool has_same_cell(const mlip_structure *s, const mlip_structure *old) {
  for (int k = 0; k < 3; k++)
    if (s->periodic[k] != old->periodic[k] ||
        (s->periodic[k] && memcmp(s->cell[k], old->cell[k], sizeof s->cell[k])))
      return false;
  return s->n_atoms == old->n_atoms;
}

bool sites_follow(batch_sites *b, const mlip_structure *structures, int n, double limit) {
  if (n != b->set.n_structures)
    return false;
  for (int s = 0; s < n; s++) {
    if (!has_same_cell(&structures[s], &b->built[s]))
      return false;
    const double *x = structures[s].positions, *anchors = b->anchors + 3 * (size_t)b->first_atom[s];
    for (size_t i = 0; i < (size_t)structures[s].n_atoms; i++)
      if (!(square_distance(x + 3 * i, anchors + 3 * i) <= limit * limit))
        return false;
  }
  for (int s = 0; s < n; s++)
    for (int images = 0; images < 2; images++) {
      const int *range = (images ? b->first_image : b->first_atom) + s;
      for (size_t site = range[0]; site < (size_t)range[1]; site++) {
        const double *x = structures[s].positions + 3 * (size_t)(b->site_atom[site] - b->first_atom[s]);
        for (int c = 0; c < 3; c++)
          b->positions[3 * site + c] = x[c] + b->offsets[3 * site + c];
      }
    }
  copy_elements(b, structures);
  return true;
}
