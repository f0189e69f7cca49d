/* Compiled once for each instruction set, which ISA names. */
#include "cpu/simd.h"
#include "backend/edges.h"
#include "cpu/tile.h"

static void store_totals(const operand_layout *o, operand to, int first, int count, const real *sums) {
  for (int m = 0; m < o->dim; m++) {
    vec totals = v_totals(sums + m * LANES, (o->dim | 1) * LANES);
    if (o->rows == ROWS_BLOCKED) { /* blocks are whole, and what their spare lanes hold reaches no result */
      v_put(row_of(o, to, first) + m * EDGE_BLOCK, totals, o->add);
      continue;
    }
    for (int k = 0; k < count; k++) {
      real *at = row_of(o, to, first + k) + m;
      *at = o->add ? *at + totals[k] : totals[k];
    }
  }
}

typedef double vec4 __attribute__((vector_size(32), aligned(32)));

static void find_edges(const cpu_tile *t, double cutoff) {
  const part *q = t->part;
  double (*positions)[4] = q->positions, limit = cutoff * cutoff;
  for (int i = t->first; i < t->first + t->on.n_atoms; i++) {
    const double x = positions[i][0], y = positions[i][1], z = positions[i][2];
    const int *site = q->candidates + q->list_start[i], *end = q->candidates + q->list_start[i + 1];
    int *near = q->near + q->list_start[i];
    size_t count = 0;
    for (; site < end; site++) {
      const double *other = positions[*site], dx = other[0] - x, dy = other[1] - y, dz = other[2] - z;
      near[count] = *site;
      count += dx * dx + dy * dy + dz * dz < limit;
    }
    q->n_near[i] = (int)count;
  }
}

static void load_edges(cpu_tile *t, int n_elements) {
  const part *q = t->part;
  const part_site *sites = q->sites;
  double (*positions)[4] = q->positions;
  int *restrict centre = t->on.centre, *restrict row = t->on.neighbour_row, *restrict sum_row = t->on.sum_row;
  int *restrict element = t->on.neighbour_element, *restrict pair = t->on.pair, e = 0;
  for (int i = 0; i < t->on.n_atoms; i++) {
    int atom = t->first + i, first_pair = sites[atom].element * n_elements;
    const double x = positions[atom][0], y = positions[atom][1], z = positions[atom][2];
    t->first_edge[i] = e;
    t->element[i] = sites[atom].element;
    for (const int *site = (t->is_far ? q->candidates : q->near) + q->list_start[atom],
                   *end = site + count_edges(t, atom);
         site < end; site++, e++) {
      const double *other = positions[*site];
      const part_site j = sites[*site];
      real *d = edge_vector(t->vectors, e);
      d[0] = (real)(other[0] - x);
      d[EDGE_BLOCK] = (real)(other[1] - y);
      d[2 * EDGE_BLOCK] = (real)(other[2] - z);
      centre[e] = i;
      row[e] = j.row;
      sum_row[e] = j.sum_row;
      element[e] = j.element;
      pair[e] = first_pair + j.element;
    }
  }
  t->on.n_edges = t->first_edge[t->on.n_atoms] = e;
  for (; e % EDGE_BLOCK; e++) /* spare lanes repeat the first edge */
    for (int c = 0; c < 3; c++)
      edge_vector(t->vectors, e)[c * EDGE_BLOCK] = t->vectors[c * EDGE_BLOCK];

  vec least = v_splat(INFINITY);
  for (int k = 0; k < e; k += LANES) {
    const real *d = edge_vector(t->vectors, k);
    vec x = v_load(d), y = v_load(d + EDGE_BLOCK), z = v_load(d + 2 * EDGE_BLOCK),
        square = x * x + y * y + z * z;
    least = v_select(square < least, square, least);
  }
  t->shortest = INFINITY;
  for (int k = 0; k < LANES; k++)
    t->shortest = MIN(t->shortest, least[k]);
}

static void add_forces(const cpu_tile *t, const real *gradient, const tally *sums) {
  vec4 *force = (vec4 *)sums->force;
  const int *sum_row = t->on.sum_row;
  for (int i = 0; i < t->on.n_atoms; i++) {
    vec4 total = {0};
    for (int e = t->first_edge[i], end = t->first_edge[i + 1]; e < end; e++) {
      const real *g = edge_vector(gradient, e);
      vec4 push = {g[0], g[EDGE_BLOCK], g[2 * EDGE_BLOCK], 0};
      total += push;
      force[sum_row[e]] -= push;
    }
    force[t->on.first_row + i] += total;
  }
  for (int i = 0; i < t->on.n_atoms && (sums->virial || sums->atom_virial); i++) {
    double total[6] = {0};
    for (int e = t->first_edge[i], end = t->first_edge[i + 1]; e < end; e++) {
      double w[6];
      edge_virial(edge_vector(t->vectors, e), edge_vector(gradient, e), w);
      for (int c = 0; c < 6; c++)
        total[c] += w[c];
      for (int c = 0; c < 6 && sums->atom_virial; c++)
        sums->atom_virial[sum_row[e]][c] += w[c] / 2;
    }
    for (int c = 0; c < 6; c++) {
      if (sums->virial)
        sums->virial[t->structure[i]][c] += total[c];
      if (sums->atom_virial)
        sums->atom_virial[t->on.first_row + i][c] += total[c] / 2;
    }
  }
}

static void load_slopes(const cpu_tile *t, const double (*force)[4], const double *virial, real *slopes) {
  static const double none[6];
  for (int i = 0; i < t->on.n_atoms; i++) {
    const double *own = force[t->on.first_row + i], *w = virial ? virial + 6 * t->structure[i] : none;
    for (int e = t->first_edge[i]; e < t->first_edge[i + 1]; e++)
      edge_slope(edge_vector(t->vectors, e), own, force[t->on.neighbour_row[e]], w, edge_vector(slopes, e));
  }
}

#define SET(isa) NAMED_SET(isa)
#define NAMED_SET(isa)                                                                                       \
  isa##_set = {#isa, LANES, store_totals, find_edges, load_edges, add_forces, load_slopes}
const instruction_set SET(ISA);
