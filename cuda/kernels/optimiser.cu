/* The loops round the arithmetic of backend/algebra.h. */
#include "device.cuh"
#include "kernels.h"

KERNEL(square_gradient) {
  const update &u = args.u;
  real square = 0;
  for (size_t k = row_index() * GROUP + lane_index(); k < u.n; k += NORM_ROWS * GROUP)
    square += square_one(&u, k);
  square = group_sum(square);
  if (lane_index() == 0)
    args.squares[row_index()] = square;
}

KERNEL(sum_squares) {
  if (row_index() > 0)
    return;
  real square = 0;
  for (int k = lane_index(); k < NORM_ROWS; k += GROUP)
    square += args.squares[k];
  square = group_sum(square);
  if (lane_index() == 0)
    args.u.clip->square = square;
}

KERNEL(decide_clipping) {
  if (row_index() == 0)
    choose_clipping(&args);
}

KERNEL(blend_all) {
  if ((size_t)row_index() < args.n)
    blend_one(args.to, args.from, args.keep, row_index());
}

KERNEL(clip_all) {
  if ((size_t)row_index() < args.n)
    clip_one(&args, args.clip->factor, row_index());
}

KERNEL(normalise_all) {
  if ((size_t)row_index() < args.n && args.clip->factor > 0)
    normalise_one(&args, row_index());
}

KERNEL(descend_all) {
  if ((size_t)row_index() < args.n && args.clip->factor > 0)
    descend_one(&args, row_index());
}
