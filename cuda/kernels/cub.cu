/* What we call of CUB. */
#include "kernels.h"

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

cudaError_t prefix_sum(void *work, size_t *bytes, const int *in, int *out, int n, cudaStream_t stream) {
  return cub::DeviceScan::ExclusiveSum(work, *bytes, in, out, n, stream);
}

cudaError_t sort_pairs(void *work, size_t *bytes, const unsigned *keys, unsigned *sorted_keys,
                       const int *rows, int *sorted_rows, int n, int bits, cudaStream_t stream) {
  return cub::DeviceRadixSort::SortPairs(work, *bytes, keys, sorted_keys, rows, sorted_rows, n, 0, bits,
                                         stream);
}
