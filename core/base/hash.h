/* The 64-bit FNV-1a hash. Start with HASH_START, and pass each result to the next call. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#define HASH_START UINT64_C(0xcbf29ce484222325)
#define HASH_PRIME UINT64_C(0x100000001b3)

static inline uint64_t hash_bytes(uint64_t hash, const void *data, size_t size) {
  for (size_t k = 0; k < size; k++)
    hash = (hash ^ ((const unsigned char *)data)[k]) * HASH_PRIME;
  return hash;
}

static inline uint64_t hash_int(uint64_t hash, int value) {
  return hash_bytes(hash, &value, sizeof value);
}
