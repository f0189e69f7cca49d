/* The loops over a tile's edges that are not formulas: finding the edges, and turning their gradients into
 * forces and virials. tile.h says what each does. This file is compiled once for each instruction set, which
 * ISA names. */
#include "cpu/simd.h"
#include "backend/edges.h"
#include "cpu/formulas.h"
#include "neighbours/cubes.h"

static void store_totals(const operand_layout *o, operand to, int first, int count, const real *sums) {
  for (int m = 0; m < o->dim; m++) {
    vec totals = v_totals(sums + m * LANES, staged_sum_stride(o, LANES));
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

static void find_edges(const cpu_tile *t, double cutoff) {
  const part *q = t->part;
  double (*positions)[4] = q->positions;
  const double limit = cutoff * cutoff;
  for (int i = t->first; i < t->first + t->on.n_atoms; i++) {
    const double centre[3] = {positions[i][0], positions[i][1], positions[i][2]};
    const int *end = q->candidates + q->list_start[i + 1];
    int *near = q->near + q->list_start[i];
    size_t count = 0;
    /* Every site is written, and only the near ones are kept, since a branch would be unpredictable. */
    for (const int *site = q->candidates + q->list_start[i]; site < end; site++) {
      const bool is_near = square_distance(centre, positions[*site]) < limit;
      near[count] = *site;
      count += is_near;
    }
    q->n_near[i] = (int)count;
  }
}

/* Fills up the last block with copies of the first edge, so that formulas find sane numbers there. */
static void pad_vectors(cpu_tile *t) {
  for (int e = t->on.n_edges; e < ROUND_UP(t->on.n_edges, EDGE_BLOCK); e++)
    for (int c = 0; c < 3; c++)
      edge_vector(t->vectors, e)[c * EDGE_BLOCK] = t->vectors[c * EDGE_BLOCK];
}

static real least_square_length(const cpu_tile *t) {
  vec least = v_splat(INFINITY);
  for (int e = 0; e < t->on.n_edges; e += LANES) {
    const real *d = edge_vector(t->vectors, e);
    const vec x = v_load(d);
    const vec y = v_load(d + EDGE_BLOCK);
    const vec z = v_load(d + 2 * EDGE_BLOCK);
    const vec square = x * x + y * y + z * z;
    least = v_select(square < least, square, least);
  }
  real of_all = INFINITY;
  for (int k = 0; k < LANES; k++)
    of_all = MIN(of_all, least[k]);
  return of_all;
}

static void load_edges(cpu_tile *t, int n_elements) {
  const part *q = t->part;
  const part_site *sites = q->sites;
  double (*positions)[4] = q->positions;
  const int *lists = t->is_far ? q->candidates : q->near;
  int *restrict centre = t->on.centre;
  int *restrict row = t->on.neighbour_row;
  int *restrict sum_row = t->on.sum_row;
  int *restrict element = t->on.neighbour_element;
  int *restrict pair = t->on.pair;
  int e = 0;
  for (int i = 0; i < t->on.n_atoms; i++) {
    const int atom = t->first + i;
    const int first_pair = sites[atom].element * n_elements;
    const double own[3] = {positions[atom][0], positions[atom][1], positions[atom][2]};
    const int *list = lists + q->list_start[atom];
    const int *end = list + count_edges(t, atom);
    t->first_edge[i] = e;
    t->element[i] = sites[atom].element;
    for (const int *site = list; site < end; site++) {
      const double *other = positions[*site];
      const part_site neighbour = sites[*site];
      real *d = edge_vector(t->vectors, e);
      d[0] = (real)(other[0] - own[0]);
      d[EDGE_BLOCK] = (real)(other[1] - own[1]);
      d[2 * EDGE_BLOCK] = (real)(other[2] - own[2]);
      centre[e] = i;
      row[e] = neighbour.row;
      sum_row[e] = neighbour.sum_row;
      element[e] = neighbour.element;
      pair[e] = first_pair + neighbour.element;
      e++;
    }
  }
  t->first_edge[t->on.n_atoms] = e;
  t->on.n_edges = e;
  pad_vectors(t);
  t->shortest = least_square_length(t);
}

/* Half of an edge's virial goes to each of its atoms. */
static void add_virials(const cpu_tile *t, const real *gradient, const tally *sums) {
  for (int i = 0; i < t->on.n_atoms; i++) {
    const int end = t->first_edge[i + 1];
    double total[6] = {0};
    for (int e = t->first_edge[i]; e < end; e++) {
      double w[6];
      edge_virial(edge_vector(t->vectors, e), edge_vector(gradient, e), w);
      for (int c = 0; c < 6; c++)
        total[c] += w[c];
      if (sums->atom_virial)
        for (int c = 0; c < 6; c++)
          sums->atom_virial[t->on.sum_row[e]][c] += w[c] / 2;
    }
    for (int c = 0; c < 6; c++) {
      if (sums->virial)
        sums->virial[t->structure[i]][c] += total[c];
      if (sums->atom_virial)
        sums->atom_virial[t->on.first_row + i][c] += total[c] / 2;
    }
  }
}

static void add_forces(const cpu_tile *t, const real *gradient, const tally *sums) {
  typedef double force_row __attribute__((vector_size(4 * sizeof(double)), aligned(4 * sizeof(double))));
  force_row *force = (force_row *)sums->force;
  const int *sum_row = t->on.sum_row;
  for (int i = 0; i < t->on.n_atoms; i++) {
    const int end = t->first_edge[i + 1];
    force_row total = {0};
    for (int e = t->first_edge[i]; e < end; e++) {
      const real *g = edge_vector(gradient, e);
      const force_row on_centre = {g[0], g[EDGE_BLOCK], g[2 * EDGE_BLOCK], 0};
      total += on_centre;
      force[sum_row[e]] -= on_centre;
    }
    force[t->on.first_row + i] += total;
  }
  if (sums->virial || sums->atom_virial)
    add_virials(t, gradient, sums);
}

static void load_loss_gradients(const cpu_tile *t, const double (*force)[4], const double *virial,
                                real *gradients) {
  static const double none[6];
  for (int i = 0; i < t->on.n_atoms; i++) {
    const double *own = force[t->on.first_row + i];
    const double *w = virial ? virial + 6 * t->structure[i] : none;
    for (int e = t->first_edge[i]; e < t->first_edge[i + 1]; e++)
      edge_loss_gradient(edge_vector(t->vectors, e), own, force[t->on.neighbour_row[e]], w,
                         edge_vector(gradients, e));
  }
}

/* Two steps each, so that ISA is expanded first. */
#define JOINED(a, b) a##b
#define SET_OF(isa) JOINED(isa, _set)
#define QUOTED(text) #text
#define NAME_OF(isa) QUOTED(isa)

const instruction_set SET_OF(ISA) = {.name = NAME_OF(ISA),
                                     .lanes = LANES,
                                     .store_totals = store_totals,
                                     .find_edges = find_edges,
                                     .load_edges = load_edges,
                                     .add_forces = add_forces,
                                     .load_loss_gradients = load_loss_gradients};
