#include "compare.h"
#include "device.cuh"

DEVICE double value_at(const void *values, size_t k, bool is_fixed) {
  return is_fixed ? to_double(static_cast<const fixed *>(values)[k]) : static_cast<const real *>(values)[k];
}

DEVICE bool is_same(double a, double b) {
  return a == b || (isnan(a) && isnan(b));
}

DEVICE void raise_to(unsigned long long *bits, double x) {
  unsigned long long own;
  memcpy(&own, &x, sizeof x);
  atomicMax(bits, own);
}

KERNEL(compare_values) {
  if (row_index() >= args.n_threads)
    return;
  double largest = 0;
  double difference = 0;
  for (size_t k = row_index(); k < args.n; k += args.n_threads) {
    const double expected = value_at(args.expected, k, args.is_fixed);
    const double found = value_at(args.found, k, args.is_fixed);
    if (isfinite(expected) && expected != value_at(args.before, k, args.is_fixed))
      largest = fmax(largest, fabs(expected));
    if (!is_same(found, expected))
      difference = fmax(difference, isfinite(found - expected) ? fabs(found - expected) : INFINITY);
  }
  raise_to(&args.most->largest, largest);
  raise_to(&args.most->difference, difference);
}
