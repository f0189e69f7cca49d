/* OP_OUTER with a matrix for each element, which no cuBLAS call takes. The atoms come sorted by element, and
 * are cut into chunks. Each element's share of each chunk gives a part, and the parts are added in order.
 * Element and chunk both only rise along the atoms, so their sum tells the parts apart. */
#include "device.cuh"
#include "kernels.h"

DEVICE real *part_of(const element_outer &args, int chunk, int element) {
  return args.parts + (size_t)(chunk + element) * args.n_in * args.n_out;
}

DEVICE size_t atom_at(const element_outer &args, int position) {
  return args.order ? args.order[position] : position;
}

/* A thread makes THREAD_INPUTS rows of one column. */
KERNEL(outer_of_chunks) {
  const int n_bands = DIVIDE_UP(args.n_in, THREAD_INPUTS);
  const int chunk = row_index() / n_bands;
  const int first_input = row_index() % n_bands * THREAD_INPUTS;
  const int column = lane_index();
  if (column >= args.n_out)
    return;
  const int chunk_end = MIN((chunk + 1) * CHUNK_ROWS, args.n_rows);
  int position = chunk * CHUNK_ROWS;
  while (position < chunk_end) {
    const int element = args.element[atom_at(args, position)];
    const int end = end_of_key(args.element, args.order, position, chunk_end, element);
    real sums[THREAD_INPUTS] = {};
    for (; position < end; position++) {
      const real *x = args.x + atom_at(args, position) * args.x_stride;
      const real *y = args.y + atom_at(args, position) * args.y_stride + column;
      for (int m = 0; m < args.dim; m++) {
#pragma unroll
        for (int k = 0; k < THREAD_INPUTS; k++)
          sums[k] += x[m * args.n_in + MIN(first_input + k, args.n_in - 1)] * y[m * args.n_out];
      }
    }
#pragma unroll
    for (int k = 0; k < THREAD_INPUTS; k++)
      if (first_input + k < args.n_in)
        part_of(args, chunk, element)[(first_input + k) * args.n_out + column] = sums[k];
  }
}

KERNEL(add_chunks) {
  const int element = row_index() / args.n_in;
  const int column = lane_index();
  if (element >= args.n_elements || column >= args.n_out)
    return;
  const int first = end_of_key(args.element, args.order, 0, args.n_rows, element - 1);
  const int end = end_of_key(args.element, args.order, first, args.n_rows, element);
  if (first == end)
    return;
  real sum = 0;
  for (int chunk = first / CHUNK_ROWS; chunk * CHUNK_ROWS < end; chunk++)
    sum += part_of(args, chunk, element)[row_index() % args.n_in * args.n_out + column];
  args.w[(size_t)row_index() * args.n_out + column] += sum;
}
