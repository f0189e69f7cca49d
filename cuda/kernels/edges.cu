/* Where float64 geometry meets the features. A group of lanes takes one centre and its edges. */
#include "device.cuh"
#include "kernels.h"

/* Picks the listed sites that are within the cutoff now, and keeps their order. */
KERNEL(find_edges) {
  const int row = row_index();
  const int lane = lane_index();
  if (row >= args.n_rows)
    return;
  const int site = args.row_site[row];
  const int first = args.list_start[row];
  const int end = args.list_start[row + 1];
  int count = 0;
  for (int start = first; start < end; start += GROUP) {
    const int other = start + lane < end ? args.listed[start + lane] : -1;
    const double square =
        other < 0 ? INFINITY
                  : square_distance(args.positions + 3 * (size_t)site, args.positions + 3 * (size_t)other);
    if (square < SAME_SPOT * SAME_SPOT)
      atomicMax(&args.found->overlap, (site + 1ull) << 32 | (unsigned)other);
    const bool is_near = square < args.cutoff * args.cutoff;
    const unsigned votes = group_ballot(is_near);
    if (is_near)
      args.near[first + count + __popc(votes & ((1u << lane) - 1))] = other;
    count += __popc(votes);
  }
  if (lane > 0)
    return;
  args.n_near[row] = count;
  args.row_element[row] = site < 0 ? 0 : args.elements[site];
}

KERNEL(load_tile) {
  const edge_lists &lists = args.lists;
  const int i = row_index();
  const int lane = lane_index();
  const int row = args.first_row + i;
  if (i >= args.n_atoms)
    return;
  const int first = lists.first_edge[row] - lists.first_edge[args.first_row];
  const int count = lists.first_edge[row + 1] - lists.first_edge[row];
  const int structure = lists.row_structure[row];
  if (lane == 0) {
    args.first_edge[i] = first;
    if (i == args.n_atoms - 1)
      args.first_edge[i + 1] = first + count;
    if (args.one)
      args.one[i] = 1;
    if (args.loss_by_energy)
      args.loss_by_energy[i] = (real)args.by_energy[structure];
  }
  for (int k = lane; k < count; k += GROUP) {
    const int site = lists.near[lists.list_start[row] + k];
    const int edge = first + k;
    const double *from = lists.positions + 3 * (size_t)lists.row_site[row];
    const double *to = lists.positions + 3 * (size_t)site;
    real *d = edge_vector(args.vectors, edge);
    for (int c = 0; c < 3; c++)
      d[c * EDGE_BLOCK] = (real)(to[c] - from[c]);
    const int neighbour = lists.site_row[site];
    const int element = lists.elements[site];
    args.centre[edge] = i;
    args.neighbour_row[edge] = neighbour;
    args.neighbour_element[edge] = element;
    args.pair[edge] = lists.row_element[row] * lists.n_elements + element;
    if (args.loss_by_force)
      edge_loss_gradient(d, args.by_force + 3 * (size_t)row, args.by_force + 3 * (size_t)neighbour,
                         args.by_virial + VIRIAL_WIDTH * (size_t)structure,
                         edge_vector(args.loss_by_force, edge));
  }
}

/* The centre's own sums are made in float64 by its lanes, and the neighbours' by atomic additions. */
KERNEL(collect_tile) {
  const int i = row_index();
  const int lane = lane_index();
  if (i >= args.n_atoms)
    return;
  const size_t row = args.first_row + i;
  if (args.energy && lane == 0)
    accumulate(args.force + FORCE_WIDTH * row + ENERGY_COLUMN, args.energy[i], args.found);
  if (!args.gradient)
    return;
  double force[3] = {};
  double virial[VIRIAL_WIDTH] = {};
  for (int edge = args.first_edge[i] + lane; edge < args.first_edge[i + 1]; edge += GROUP) {
    const real *g = edge_vector(args.gradient, edge);
    const size_t neighbour = args.neighbour_row[edge];
#pragma unroll
    for (int c = 0; c < 3; c++) {
      force[c] += g[c * EDGE_BLOCK];
      accumulate(args.force + FORCE_WIDTH * neighbour + c, -g[c * EDGE_BLOCK], args.found);
    }
    double w[VIRIAL_WIDTH];
    edge_virial(edge_vector(args.vectors, edge), g, w);
#pragma unroll
    for (int c = 0; c < VIRIAL_WIDTH; c++) {
      virial[c] += w[c];
      if (args.atom_virial)
        accumulate(args.atom_virial + VIRIAL_WIDTH * neighbour + c, w[c] / 2, args.found);
    }
  }
#pragma unroll
  for (int c = 0; c < 3; c++) {
    const double total = group_sum(force[c]);
    if (lane == 0)
      accumulate(args.force + FORCE_WIDTH * row + c, total, args.found);
  }
#pragma unroll
  for (int c = 0; c < VIRIAL_WIDTH; c++) {
    const double total = group_sum(virial[c]);
    if (lane == 0)
      accumulate(args.virial + VIRIAL_WIDTH * row + c, total, args.found);
    if (lane == 0 && args.atom_virial)
      accumulate(args.atom_virial + VIRIAL_WIDTH * row + c, total / 2, args.found);
  }
}
