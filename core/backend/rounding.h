/* What tensor cores make of an operand: the nearest number of fewer bits, ties to even. */
#pragma once
#include "base/portable.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

PORTABLE float rounded(float x, mlip_precision precision) {
  if (precision == MLIP_FULL)
    return x;
  if (precision == MLIP_FP16 && fabsf(x) < 0x1p-14f)
    return x + 0.75f - 0.75f; /* its steps are then 2^-24 */
  const int dropped = precision == MLIP_BF16 ? 16 : 13;
  uint32_t bits;
  memcpy(&bits, &x, sizeof bits);
  if (x == x)
    bits = (bits + (1u << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped << dropped;
  memcpy(&x, &bits, sizeof x);
  return precision == MLIP_FP16 && fabsf(x) > 65504 ? x * INFINITY : x;
}
