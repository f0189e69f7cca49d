#pragma once
#include "toolkit.h"

namespace cub::DeviceRadixSort {
inline cudaError_t SortPairs(void *work, size_t &bytes, const unsigned *keys, unsigned *sorted_keys,
                             const int *values, int *sorted_values, int n, int first_bit, int end_bit,
                             cudaStream_t s) {
  return emulated_sort_pairs(work, &bytes, keys, sorted_keys, values, sorted_values, n, first_bit, end_bit,
                             s);
}
} // namespace cub::DeviceRadixSort
