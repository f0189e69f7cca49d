/* The kernels, as the host sees them. Each takes one struct, and is launched over rows × lanes. */
#pragma once
#include "backend/algebra.h"
#include "backend/edges.h"
#include "common.h"
#include "neighbours/cubes.h"
#include "toolkit.h"

#ifdef __cplusplus
#define C_LINKAGE extern "C"
#else
#define C_LINKAGE extern
#endif
#define DECLARE_KERNEL(name, type)                                                                           \
  typedef type name##_args;                                                                                  \
  C_LINKAGE const void *const name##_kernel
/* In a .cu file, defines one. */
#define KERNEL(name)                                                                                         \
  static KERNEL_OF(name, name##_args);                                                                       \
  const void *const name##_kernel = KERNEL_HANDLE(name);                                                     \
  static KERNEL_OF(name, name##_args)

/* The columns of a row of forces: x, y, z, and the atom's energy. */
enum { ENERGY_COLUMN = 3, FORCE_WIDTH = 4, VIRIAL_WIDTH = 6 };

/* ---- cell_list.cu ---- */

typedef struct {
  double x[3];
  uint32_t line;
  int structure, site;
} sorted_site;

typedef struct {
  int n_sites, n_rows;
  uint32_t mask; /* of bin numbers */
  double reach;
  const double *positions;
  const int *site_row, *row_site, *row_structure;
  int *bin_count, *bin_start, *slot, *unordered;
  sorted_site *sorted;
  int *n_listed;
  const int *list_start;
  int *listed; /* NULL: only count */
} cell_list_args;
DECLARE_KERNEL(count_bins, cell_list_args);
DECLARE_KERNEL(fill_bins, cell_list_args);
DECLARE_KERNEL(order_bins, cell_list_args);
DECLARE_KERNEL(search_bins, cell_list_args);

/* ---- cub.cu. Without `work`, these only set the bytes that they need. ---- */

/* out[k] = in[0] + ... + in[k - 1] */
C_LINKAGE cudaError_t prefix_sum(void *work, size_t *bytes, const int *in, int *out, int n,
                                 cudaStream_t stream);

/* By the lowest `bits` of the keys. It is stable. */
C_LINKAGE cudaError_t sort_pairs(void *work, size_t *bytes, const unsigned *keys, unsigned *sorted_keys,
                                 const int *rows, int *sorted_rows, int n, int bits, cudaStream_t stream);

/* ---- sort.cu ---- */

enum { KEY_BITS = 32 };

/* A row's key is its target: the row that it reads or adds to. Spare rows get the highest. */
typedef struct {
  int n_rows, n_atoms;
  const int *first_edge; /* NULL if the rows are atoms */
  const int *targets;
  /* Where the targets are neighbours, the centre's position counts first. Otherwise `centre` is NULL. */
  const int *centre, *site;
  const double *positions;
  double cutoff;
  int cube_atoms; /* about how many centres count as being in one place */
  unsigned *keys;
  int *rows; /* 0, 1, 2, ... */
} key_sources;
DECLARE_KERNEL(make_keys, key_sources);

/* ---- edges.cu ---- */

typedef struct {
  int n_rows, n_elements;
  double cutoff;
  const double *positions;
  const int *elements, *site_row;      /* by site */
  const int *row_site, *row_structure; /* by row */
  const int *list_start, *listed;      /* the sites within cutoff and skin */
  int *near, *n_near, *first_edge;     /* those within the cutoff now; `near` lies like `listed` */
  int *row_element;
  faults *found;
} edge_lists;
DECLARE_KERNEL(find_edges, edge_lists);

/* Fills in a tile, and those sources that are not NULL. */
typedef struct {
  edge_lists lists;
  int first_row, n_atoms;
  int *first_edge, *centre, *neighbour_row, *neighbour_element, *pair;
  real *vectors, *one, *loss_by_energy, *loss_by_force;
  const double *by_energy, *by_virial, *by_force; /* the loss's derivatives, by structure and by row */
} tile_sources;
DECLARE_KERNEL(load_tile, tile_sources);

/* Adds those of a tile's sinks that are not NULL to the sums by row. */
typedef struct {
  int first_row, n_atoms;
  const int *first_edge, *neighbour_row;
  const real *vectors, *energy, *gradient;
  fixed *force;
  fixed *virial;      /* of the centre's edges */
  fixed *atom_virial; /* or NULL */
  faults *found;
} tile_sinks;
DECLARE_KERNEL(collect_tile, tile_sinks);

/* ---- rows.cu ---- */

/* values += sums, and sums = 0. After an overflow, values become NaN if `found` is given. */
typedef struct {
  int n_rows, width;
  fixed *sums;
  real *values;
  const faults *found;
} accumulated_rows;
DECLARE_KERNEL(flush_accumulator, accumulated_rows);

/* What a table holds, and what its rows are sent as. */
typedef enum { FEATURES_AS_REAL, SUMS_AS_REAL, SUMS_AS_DOUBLE } row_format;

/* Unpacking stores features, and adds to sums. */
typedef struct {
  int n_rows, width, first_row;
  const int *rows; /* NULL: those from first_row on */
  row_format format;
  void *table, *message;
  faults *found;
} message_rows;
DECLARE_KERNEL(pack_rows, message_rows);
DECLARE_KERNEL(unpack_rows, message_rows);

/* Between rows and totals[structure][width]. Rows are `values`, or `sums` if that is NULL. */
enum { RUN_ROWS = 32 }; /* one thread's share of sum_structures */
typedef struct {
  int n_rows, width, stride;
  bool add; /* of spread_totals */
  real *values;
  const fixed *sums;
  const int *row_structure;
  fixed *totals;
  faults *found;
} structure_rows;
DECLARE_KERNEL(sum_structures, structure_rows);
DECLARE_KERNEL(spread_totals, structure_rows);

/* values *= *unit, or NaN after an overflow. */
typedef struct {
  size_t n;
  real *values;
  const double *unit;
  const faults *found;
} scaled_gradient;
DECLARE_KERNEL(finish_gradient, scaled_gradient);

/* Zeroes the rows that lie beyond the last edge. */
typedef struct {
  const int *n_edges;
  int n_rows, width, stride;
  real *values;
} spare_rows;
DECLARE_KERNEL(zero_spare_rows, spare_rows);

/* sum[k] += Σ_m parts[m][k] */
typedef struct {
  int size, n_parts;
  const real *parts;
  real *sum;
} partial_sums;
DECLARE_KERNEL(add_parts, partial_sums);

/* ---- products.cu: OP_OUTER with a matrix for each element ---- */

enum { CHUNK_ROWS = 64, THREAD_INPUTS = 8, THREAD_OUTPUTS = 4 };

typedef struct {
  int n_rows, dim, n_in, n_out, x_stride, y_stride, n_elements;
  const int *order; /* of the atoms, by element; NULL if there is only one */
  const int *element;
  const real *x, *y;
  real *parts, *w;
} element_outer;
DECLARE_KERNEL(outer_of_chunks, element_outer);
DECLARE_KERNEL(add_chunks, element_outer);

/* ---- optimiser.cu ---- */

enum { NORM_ROWS = 512 };
typedef struct {
  update u;
  real *squares; /* [NORM_ROWS] */
} norm_args;
DECLARE_KERNEL(square_gradient, norm_args); /* on NORM_ROWS × GROUP */
DECLARE_KERNEL(sum_squares, norm_args);     /* on 1 × GROUP */
DECLARE_KERNEL(decide_clipping, update);
DECLARE_KERNEL(clip_all, update);
DECLARE_KERNEL(normalise_all, update);
DECLARE_KERNEL(descend_all, update);

typedef struct {
  real *to;
  const real *from;
  size_t n;
  bool keep;
} blend_args;
DECLARE_KERNEL(blend_all, blend_args);
