/* What the host and all kernels share. NVRTC reads this too, so it includes nothing. */
#pragma once

enum {
  WARP = 32,
  GROUP = 16, /* lanes that work on one row together; it divides WARP */
  BLOCK = 128,
  SLAB = 32 /* values in a cache line; kernels on edges take this many channels at a time */
};

/* Sums that many threads add to are integers. Their order then does not matter, so results repeat. */
typedef long long fixed;
#define FIXED_ONE 0x1p34
#define FIXED_LIMIT 0x1p28 /* of a term or a sum; at twice this they would wrap round */

typedef struct {
  unsigned long long overlap; /* 0, or (site + 1) << 32 | other site, for two on one spot */
  int overflow;               /* a term or a sum was not finite, or too large for `fixed` */
} faults;

enum {
  MOST_ATOMS = 32,     /* that a block takes through a kernel on atoms */
  MOST_ADDRESSES = 160 /* of a kernel */
};

/* Of a generated kernel. */
typedef struct {
  faults *found;
  int n_rows;               /* the tile's atoms, or fixed rows; the count of edges is first_edge[n_rows] */
  int run;                  /* how many rows a block or a group takes */
  int centre_groups;        /* how many groups share a centre's edges: one, or those of a warp */
  int first_slab, end_slab; /* of the channels */
  const int *first_edge;
  const int *order; /* of the rows, if they are sorted */
  const int *element, *centre, *neighbour_row, *neighbour_element, *pair; /* see `tile` */
  void *address[MOST_ADDRESSES];
} kernel_args;
