/* The state of the CUDA back end. engine.c answers the core, layout.c places atoms in rows and builds their
 * lists, stages.c records stages and their exchanges, and steps.c records one stage on one tile.
 *
 *   rows:  [ interior | boundary | halo ]
 *
 * Interior atoms neither see the halo nor are in another's, so they are computed while messages travel.
 * Each part has spare rows, which act as lone atoms of a spare structure, and the number of edges is only
 * known on the device. So one recording serves all domains and batches that get the same room.
 *
 * The room sets the shapes of tiles and products, and so their rounding. It must therefore follow from the
 * present counts alone. Counts that waver between rooms find the recordings of each still there. */
#pragma once
#include "backend/backend.h"
#include "backend/binding.h"
#include "runtime.h"

/* All that a recording assumes, besides addresses. */
typedef struct {
  int interior, boundary, halo; /* rows */
  int structures;               /* the spare one has this index */
  int tile_edges;
  int has_ranks, sums_ranks; /* whether the domain has `exchange`, and `sum` */
} room;

typedef struct {
  room room;
  program forward[2]; /* without and with atoms' virials */
  program backward;
} room_programs;

enum { KEPT_ROOMS = 64 };

struct engine {
  arena *arena;
  const plan *plan;
  const graph *graph;
  gpu gpu;
  CUmodule module;
  CUfunction *kernels;
  int **kernel_of; /* by stage and step */
  mlip_precision precision;
  real **copies;  /* by tensor whose role is_copied: its rows, in pinned memory */
  int tile_limit; /* atoms */
  real *weights, *partial_products;
  tile on;
  int *tile_first_edge;
  /* By tensor: where scattered outputs are summed, with the tensor's own layout. Zero when not in use. */
  fixed **shadows;
  program refresh;
  room_programs recorded[KEPT_ROOMS];
  int oldest_recorded; /* the one that a new room replaces */

  mlip_domain ranks; /* only its counts and callbacks stay valid */
  room room;
  int n_structures;
  int *row_of;                        /* by atom or halo slot, on the host; -1 if left out */
  MIRRORED(double) positions, slopes; /* the latter by energies, virials, then forces */
  MIRRORED(double) slope_unit;        /* what they, and those by charges, were divided by */
  MIRRORED(int) elements, site_row, row_site, row_structure, export_rows, n_listed, list_start, listed;
  cell_list_args cells;
  edge_lists edges;
  char *scan_work;
  size_t scan_bytes;

  MIRRORED(faults) found;
  MIRRORED(fixed) force, atom_virial, totals; /* totals: energies, then virials, by structure */
  fixed *row_virial;
  MIRRORED(fixed) feature_totals; /* of OP_TOTAL */
  double *summed;                 /* those, for the sum over ranks */
  MIRRORED(char) outgoing, incoming;

  struct algebra_state *algebra_state; /* the optimiser's */
};

extern const algebra cuda_algebra;

static inline int own_rows(const engine *e) {
  return e->room.interior + e->room.boundary;
}
static inline int all_rows(const engine *e) {
  return own_rows(e) + e->room.halo;
}
static inline size_t structure_slots(const engine *e) {
  return e->room.structures + 1;
}
/* The size of the tiles that `rows` are cut into. */
static inline int tile_size(const engine *e, int rows) {
  int n_tiles = MAX(1, (rows + e->tile_limit - 1) / e->tile_limit);
  return (rows + n_tiles - 1) / n_tiles;
}

/* layout.c */
void lay_out(engine *e, const site_set *sites, const double *positions);
void upload_positions(engine *e, const double *positions);

/* steps.c */
void prepare_steps(engine *e);
void reserve_shadows(engine *e, bool fixed_rows);
void flush_rows(engine *e, fixed *shadow, real *values, int n_rows, int t);
void record_steps(engine *e, int stage_index);
void record_tiles(engine *e, int stage_index, int first_row, int n_rows, bool atom_virials);

/* stages.c */
void forget_recordings(engine *e); /* those that depend on the room */
void run_refresh(engine *e);
void run_forward(engine *e, bool atom_virials);
void run_gradient(engine *e);
