/* Many small matrix products of different shapes in one launch, for SOAP. */
#pragma once
#include "kernels.h"

/* A block computes one patch of one product, and each of its threads a square of that. */
enum { PATCH_ROWS = 32, PATCH_COLUMNS = 64, THREAD_SIDE = 4 };

typedef struct {
  matrix_product product;
  int first_row, first_column;
} product_patch;

/* On one block for each patch, of PATCH_COLUMNS / THREAD_SIDE × PATCH_ROWS / THREAD_SIDE threads. */
typedef struct {
  const product_patch *patches;
} patch_list;
DECLARE_KERNEL(multiply_patches, patch_list);
