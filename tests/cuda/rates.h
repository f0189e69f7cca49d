/* Kernels that each keep one part of a GPU busy. They run on blocks of BLOCK × 1 threads. */
#pragma once
#include "kernels/kernels.h"

enum { CHAINS = 16 }; /* independent multiply-adds in a round */

typedef struct {
  int rounds;
  unsigned mask; /* of an index; one less than the number of items in use */
  void *items;
} workload;

DECLARE_KERNEL(do_nothing, workload);
DECLARE_KERNEL(multiply_add, workload);
DECLARE_KERNEL(read_vectors, workload);   /* a float4 each round */
DECLARE_KERNEL(add_atomically, workload); /* to a 64-bit integer each round */
