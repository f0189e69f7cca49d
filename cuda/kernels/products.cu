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

/* In both kernels a thread takes a band of THREAD_INPUTS rows of the matrix. */
DEVICE int count_bands(const element_outer &args) {
  return DIVIDE_UP(args.n_in, THREAD_INPUTS);
}

/* The thread's share of the part for the positions [first, end). Beyond the matrix it repeats the last value.
 */
DEVICE void make_part(const element_outer &args, int first, int end, real *part) {
  const int first_input = row_index() % count_bands(args) * THREAD_INPUTS;
  const int first_output = blockIdx.y * blockDim.x * THREAD_OUTPUTS + threadIdx.x;
  real sums[THREAD_INPUTS][THREAD_OUTPUTS] = {};
  for (int position = first; position < end; position++) {
    const size_t atom = atom_at(args, position);
    for (int m = 0; m < args.dim; m++) {
      const real *x = args.x + atom * args.x_stride + m * args.n_in;
      const real *y = args.y + atom * args.y_stride + m * args.n_out;
#pragma unroll
      for (int i = 0; i < THREAD_INPUTS; i++)
#pragma unroll
        for (int j = 0; j < THREAD_OUTPUTS; j++)
          sums[i][j] += x[min(first_input + i, args.n_in - 1)] *
                        y[min(first_output + j * (int)blockDim.x, args.n_out - 1)];
    }
  }
#pragma unroll
  for (int i = 0; i < THREAD_INPUTS; i++) {
#pragma unroll
    for (int j = 0; j < THREAD_OUTPUTS; j++) {
      const int output = first_output + j * blockDim.x;
      if (first_input + i < args.n_in && output < args.n_out)
        part[(first_input + i) * args.n_out + output] = sums[i][j];
    }
  }
}

KERNEL(outer_of_chunks) {
  const int chunk = row_index() / count_bands(args);
  const int chunk_end = min((chunk + 1) * CHUNK_ROWS, args.n_rows);
  int first = chunk * CHUNK_ROWS;
  while (first < chunk_end) {
    const int element = args.element[atom_at(args, first)];
    const int end = end_of_key(args.element, args.order, first, chunk_end, element);
    make_part(args, first, end, part_of(args, chunk, element));
    first = end;
  }
}

KERNEL(add_chunks) {
  const int element = row_index() / count_bands(args);
  const int first_input = row_index() % count_bands(args) * THREAD_INPUTS;
  if (element >= args.n_elements || lane_index() >= args.n_out)
    return;
  const int first = end_of_key(args.element, args.order, 0, args.n_rows, element - 1);
  const int end = end_of_key(args.element, args.order, first, args.n_rows, element);
  if (first == end)
    return;
  for (int input = first_input; input < min(first_input + THREAD_INPUTS, args.n_in); input++) {
    const int at = input * args.n_out + lane_index();
    real sum = 0;
    for (int chunk = first / CHUNK_ROWS; chunk * CHUNK_ROWS < end; chunk++)
      sum += part_of(args, chunk, element)[at];
    args.w[(size_t)element * args.n_in * args.n_out + at] += sum;
  }
}
