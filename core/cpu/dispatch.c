#include "cpu/tile.h"

#include <stdlib.h>
#include <string.h>

extern const instruction_set avx512_set, avx2_set, portable_set;

void usable_instruction_sets(arena *a, const instruction_set *sets[4]) {
  const char *cap = getenv("MLIP_SIMD");
  if (!cap || !*cap)
    cap = "avx512";
  if (strcmp(cap, "avx512") && strcmp(cap, "avx2") && strcmp(cap, "portable"))
    fail(a, MLIP_BAD_ARGUMENT, "MLIP_SIMD is \"%s\"; use avx512, avx2 or portable", cap);
#ifdef __x86_64__
  if (!strcmp(cap, "avx512") && __builtin_cpu_supports("x86-64-v4"))
    *sets++ = &avx512_set;
  if (strcmp(cap, "portable") && __builtin_cpu_supports("x86-64-v3"))
    *sets++ = &avx2_set;
#endif
  *sets++ = &portable_set;
  *sets = NULL;
}
