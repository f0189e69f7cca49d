/* Records a stage on each tile: its edges and sources, its launches, and then its sinks. */
#include "engine.h"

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
    sources->loss_by_energy = values;
    break;
  case ROLE_LOSS_BY_FORCE:
    sources->loss_by_force = values;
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
  const double *loss = e->loss_derivatives.device;
  edge_lists edges = e->edges;
  if (st->edges == ON_FAR_EDGES) { /* these are all that are listed */
    edges.near = (int *)edges.listed;
    edges.first_edge = (int *)edges.list_start;
  }
  tile_sources sources = {.lists = edges,
                          .first_row = on->first_row,
                          .n_atoms = on->n_atoms,
                          .first_edge = e->tile_first_edge,
                          .centre = on->centre,
                          .neighbour_row = on->neighbour_row,
                          .neighbour_element = on->neighbour_element,
                          .pair = on->pair,
                          .by_energy = loss,
                          .by_virial = loss ? loss + structure_slots(e) : NULL,
                          .by_force = loss ? loss + count_structure_values(e) : NULL};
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
  record_launches(e, stage_index);
  if (sinks.energy || sinks.gradient)
    LAUNCH(&e->gpu, collect_tile, on->n_atoms, GROUP, &sinks);
}

void record_tiles(engine *e, int stage_index, int first_row, int n_rows, bool atom_virials) {
  const int size = tile_size(e, n_rows);
  for (int done = 0; done < n_rows; done += size) {
    e->on.first_row = first_row + done;
    e->on.n_atoms = MIN(size, n_rows - done);
    e->on.element = e->edges.row_element + e->on.first_row;
    record_tile(e, stage_index, atom_virials);
  }
}
