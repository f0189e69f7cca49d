/* What tensor cores make of an operand: the nearest number of fewer bits, ties to even. */
#pragma once
#include "base/portable.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

#define FP16_LEAST_NORMAL 0x1p-14f
#define FP16_LARGEST 65504.0f

/* Rounds away the last `dropped` bits of the significand. */
PORTABLE float without_bits(float x, int dropped) {
  if (x != x) /* NaN */
    return x;
  uint32_t bits;
  memcpy(&bits, &x, sizeof bits);
  const uint32_t under_half = (1u << (dropped - 1)) - 1;
  const uint32_t is_odd = (bits >> dropped) & 1; /* so a tie goes up only from an odd number */
  bits = (bits + under_half + is_odd) >> dropped << dropped;
  memcpy(&x, &bits, sizeof x);
  return x;
}

PORTABLE float rounded(float x, mlip_precision precision) {
  enum { FLOAT_BITS = 23, TF32_BITS = 10, FP16_BITS = 10, BF16_BITS = 7 }; /* stored, of the significand */
  switch (precision) {
  case MLIP_FULL:
    break;
  case MLIP_TF32:
    return without_bits(x, FLOAT_BITS - TF32_BITS);
  case MLIP_BF16:
    return without_bits(x, FLOAT_BITS - BF16_BITS);
  case MLIP_FP16:
    if (fabsf(x) < FP16_LEAST_NORMAL) /* its steps are then 2^-24, like those of a float near 0.75 */
      return x + 0.75f - 0.75f;
    x = without_bits(x, FLOAT_BITS - FP16_BITS);
    return fabsf(x) > FP16_LARGEST ? x * INFINITY : x;
  }
  return x;
}
