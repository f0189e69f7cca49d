/* Atoms come in any order of elements, which no cuBLAS call takes. A thread makes one column. */
#include "backend/rounding.h"
#include "device.cuh"
#include "kernels.h"

KERNEL(multiply_by_element) {
  constexpr int MOST = 7; /* components that share one pass over the weights */
  const size_t row = row_index(), column = lane_index();
  if (row >= (size_t)args.n_rows || column >= (size_t)args.n_out)
    return;
  const real *w = args.w + (size_t)args.element[row] * args.n_in * args.n_out +
                  column * (args.transposed ? args.n_in : 1);
  for (int first = 0; first < args.dim; first += MOST) {
    const real *x = args.x + row * args.x_stride + first * args.n_in;
    real sums[MOST] = {}, *y = args.y + row * args.y_stride + first * args.n_out + column;
    for (int k = 0; k < args.n_in; k++) {
      const real weight = rounded(w[k * (args.transposed ? 1 : args.n_out)], args.precision);
#pragma unroll
      for (int m = 0; m < MOST; m++)
        if (first + m < args.dim)
          sums[m] += weight * rounded(x[m * args.n_in + k], args.precision);
    }
#pragma unroll
    for (int m = 0; m < MOST; m++)
      if (first + m < args.dim)
        put(y + m * args.n_out, sums[m], args.add, nullptr);
  }
}

KERNEL(outer_by_element) {
  const int element = row_index() / args.n_in, k = row_index() % args.n_in, column = lane_index();
  if (element >= args.n_elements || column >= args.n_out)
    return;
  real sum = 0;
  for (size_t row = 0; row < (size_t)args.n_rows; row++)
    for (int m = 0; m < args.dim && args.element[row] == element; m++)
      sum += rounded(args.x[row * args.x_stride + m * args.n_in + k], args.precision) *
             rounded(args.y[row * args.y_stride + m * args.n_out + column], args.precision);
  args.w[(size_t)row_index() * args.n_out + column] += sum;
}
