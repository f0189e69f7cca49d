/* Moving and summing whole rows. A thread takes one value. */
#include "device.cuh"
#include "kernels.h"

#define ROW_AND_COLUMN(n_rows)                                                                               \
  const size_t row = row_index();                                                                            \
  const size_t column = lane_index();                                                                        \
  if (row >= (size_t)(n_rows) || column >= (size_t)args.width)                                               \
  return

KERNEL(flush_accumulator) {
  ROW_AND_COLUMN(args.n_rows);
  const size_t at = row * args.width + column;
  args.values[at] += args.found && args.found->overflow ? NAN : to_real(args.sums[at]);
  args.sums[at] = 0;
}

DEVICE size_t place_in_table(const message_rows &args, size_t row, size_t column) {
  return (args.rows ? args.rows[row] : args.first_row + row) * args.width + column;
}

KERNEL(pack_rows) {
  ROW_AND_COLUMN(args.n_rows);
  const size_t from = place_in_table(args, row, column);
  const size_t to = row * args.width + column;
  switch (args.format) {
  case FEATURES_AS_REAL:
    ((real *)args.message)[to] = ((const real *)args.table)[from];
    break;
  case SUMS_AS_REAL:
    ((real *)args.message)[to] = to_real(((const fixed *)args.table)[from]);
    break;
  case SUMS_AS_DOUBLE:
    ((double *)args.message)[to] = to_double(((const fixed *)args.table)[from]);
    break;
  }
}

KERNEL(unpack_rows) {
  ROW_AND_COLUMN(args.n_rows);
  const size_t to = place_in_table(args, row, column);
  const size_t from = row * args.width + column;
  switch (args.format) {
  case FEATURES_AS_REAL:
    ((real *)args.table)[to] = ((const real *)args.message)[from];
    break;
  case SUMS_AS_REAL:
    accumulate((fixed *)args.table + to, ((const real *)args.message)[from], args.found);
    break;
  case SUMS_AS_DOUBLE:
    accumulate((fixed *)args.table + to, ((const double *)args.message)[from], args.found);
    break;
  }
}

KERNEL(sum_structures) {
  ROW_AND_COLUMN(DIVIDE_UP(args.n_rows, RUN_ROWS));
  const size_t end = MIN((row + 1) * RUN_ROWS, (size_t)args.n_rows);
  double sum = 0;
  for (size_t k = row * RUN_ROWS; k < end; k++) {
    const size_t at = k * args.stride + column;
    const size_t structure = args.row_structure[k];
    sum += args.values ? args.values[at] : to_double(args.sums[at]);
    if (k + 1 < end && (size_t)args.row_structure[k + 1] == structure)
      continue;
    accumulate(args.totals + structure * args.width + column, sum, args.found);
    sum = 0;
  }
}

KERNEL(spread_totals) {
  ROW_AND_COLUMN(args.n_rows);
  real *at = args.values + row * args.stride + column;
  const fixed total = args.totals[(size_t)args.row_structure[row] * args.width + column];
  if (!is_below(total, FIXED_LIMIT))
    args.found->overflow = 1; /* the host's sum over ranks stops there */
  *at = (args.add ? *at : 0) + to_real(total);
}

KERNEL(finish_gradient) {
  const size_t k = row_index();
  if (k < args.n)
    args.values[k] = args.found->overflow ? NAN : (real)(args.values[k] * *args.unit);
}

KERNEL(zero_spare_rows) {
  ROW_AND_COLUMN(args.n_rows);
  if (row >= (size_t)*args.n_edges)
    args.values[row * args.stride + column] = 0;
}

KERNEL(add_parts) {
  const int k = row_index();
  if (k >= args.size)
    return;
  real sum = args.sum[k];
  for (int part = 0; part < args.n_parts; part++)
    sum += args.parts[(size_t)part * args.size + k];
  args.sum[k] = sum;
}
