/* Arithmetic on edges that back ends share. */
#pragma once
#include "base/portable.h"

enum { EDGE_BLOCK = 16 };

/* Of component 0, in a blocked array; the others follow at intervals of EDGE_BLOCK. */
PORTABLE ptrdiff_t blocked_offset(int row, int width) {
  return (ptrdiff_t)(row & -EDGE_BLOCK) * width + (row & (EDGE_BLOCK - 1));
}
PORTABLE real *edge_vector(const real *vectors, int edge) {
  return (real *)vectors + blocked_offset(edge, 3);
}

/* OP_INDEX. NaN gives 0. */
PORTABLE int index_of(real position, real limit) {
  real x = position > 0 ? position : 0;
  return (int)(x < limit ? x : limit);
}

/* An edge's g = ∂E/∂d adds g to the force on the centre, -g to the neighbour's, and -d ⊗ g to the virial.
 * d and g are blocked vectors. */
PORTABLE void edge_virial(const real *d, const real *g, double virial[6]) {
  const double x = d[0];
  const double y = d[EDGE_BLOCK];
  const double z = d[2 * EDGE_BLOCK];
  const double gx = -g[0];
  const double gy = -g[EDGE_BLOCK];
  const double gz = -g[2 * EDGE_BLOCK];
  virial[0] = x * gx;
  virial[1] = y * gy;
  virial[2] = z * gz;
  virial[3] = (y * gz + z * gy) / 2;
  virial[4] = (x * gz + z * gx) / 2;
  virial[5] = (x * gy + y * gx) / 2;
}

/* The transpose: ∂loss/∂g, blocked, from the derivatives of the loss by the two forces and, w, by the virial.
 */
PORTABLE void edge_loss_gradient(const real *d, const double *centre, const double *neighbour,
                                 const double *w, real *gradient) {
  const double x = d[0];
  const double y = d[EDGE_BLOCK];
  const double z = d[2 * EDGE_BLOCK];
  gradient[0] = (real)(centre[0] - neighbour[0] - w[0] * x - (w[5] * y + w[4] * z) / 2);
  gradient[EDGE_BLOCK] = (real)(centre[1] - neighbour[1] - w[1] * y - (w[5] * x + w[3] * z) / 2);
  gradient[2 * EDGE_BLOCK] = (real)(centre[2] - neighbour[2] - w[2] * z - (w[4] * x + w[3] * y) / 2);
}
