/* The cell list's geometry. Sites fall into cubes as wide as the reach, and cubes are hashed into about as
 * many bins as there are sites: vacuum costs nothing, however far apart the atoms lie. */
#pragma once
#include "base/portable.h"

#include <math.h>
#include <stdint.h>

/* Limits, far beyond real use, that turn a wrong unit into an error rather than a hang. */
#define MAX_COORDINATE 1e9
enum { MAX_NEIGHBOURS = 20000 };
/* Closer than this, in Å, two atoms are on one spot. */
#define SAME_SPOT 1e-4

typedef struct {
  uint32_t x, y, z;
} cube;

/* `rate` is 1 / reach. The coordinates of a cube wrap round at 2^32. */
PORTABLE cube cube_of(const double *x, double rate) {
  cube c = {(uint32_t)(int64_t)floor(x[0] * rate), (uint32_t)(int64_t)floor(x[1] * rate),
            (uint32_t)(int64_t)floor(x[2] * rate)};
  return c;
}

/* A hash of the line of cubes that runs along x. The factors are arbitrary large primes. */
PORTABLE uint32_t line_of(uint32_t y, uint32_t z) {
  return y * 0x9e3779b1u + z * 0x85ebca6bu;
}

/* The cubes of a line get consecutive bins, so three of them can be searched in one run. `mask` is the
 * number of bins less 1. */
PORTABLE uint32_t bin_of(uint32_t x, uint32_t line, uint32_t mask) {
  enum { POORLY_MIXED_BITS = 6 };
  return (x + (line >> POORLY_MIXED_BITS)) & mask;
}

/* A power of 2, and more than the three cubes of a run. */
PORTABLE uint32_t bins_for(int n_sites) {
  uint32_t n_bins = 4;
  while (n_bins < (uint32_t)n_sites / 2)
    n_bins *= 2;
  return n_bins;
}

PORTABLE double square_distance(const double *x, const double *y) {
  const double dx = y[0] - x[0];
  const double dy = y[1] - x[1];
  const double dz = y[2] - x[2];
  return dx * dx + dy * dy + dz * dz;
}

PORTABLE bool is_sane_position(const double *x) {
  return fabs(x[0]) + fabs(x[1]) + fabs(x[2]) < MAX_COORDINATE;
}
