/* SplitMix64: the same stream on every machine, with one word of state. */
#pragma once
#include <math.h>
#include <stdint.h>

static inline uint64_t random_bits(uint64_t *state) {
  *state += 0x9e3779b97f4a7c15;
  uint64_t z = *state;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
  z = (z ^ z >> 27) * 0x94d049bb133111eb;
  return z ^ z >> 31;
}

/* In (0, 1): the middle of one of 2^52 equal steps. */
static inline double random_uniform(uint64_t *state) {
  return ((random_bits(state) >> 12) + 0.5) * 0x1p-52;
}

/* By the method of Box and Muller. */
static inline double random_normal(uint64_t *state) {
  double radius = sqrt(-2 * log(random_uniform(state)));
  return radius * cos(2 * M_PI * random_uniform(state));
}
