/* What the host and all kernels share. NVRTC reads this too, so it includes nothing. */
#pragma once

enum {
  WARP = 32,
  GROUP = 16, /* lanes that work on one row together; it divides WARP */
  BLOCK = 128
};

/* Sums that many threads add to are integers. Their order then does not matter, so results repeat. */
typedef long long fixed;
#define FIXED_ONE 0x1p34
#define FIXED_LIMIT 0x1p28 /* of a term or a sum; at twice this they would wrap round */

typedef struct {
  unsigned long long overlap; /* 0, or (site + 1) << 32 | other site, for two on one spot */
  int overflow;               /* a term or a sum was not finite, or too large for `fixed` */
} faults;

enum { MOST_OPERANDS = 48 };

/* Of a generated kernel. On edges, first_edge[n_centres] is the number of rows. */
typedef struct {
  faults *found;
  int rows, n_centres;
  const int *first_edge;
  void *base[MOST_OPERANDS];
  const int *index[MOST_OPERANDS];
} formula_args;
