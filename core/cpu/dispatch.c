/* Finds the instruction sets that the processor has and that MLIP_SIMD allows. */
#include "cpu/tile.h"

#include <stdlib.h>
#include <string.h>

extern const instruction_set avx512_set, avx2_set, portable_set;

static bool names(const char *text, const instruction_set *set) {
  return strcmp(text, set->name) == 0;
}

void usable_instruction_sets(arena *a, const instruction_set *sets[4]) {
  const char *widest = getenv("MLIP_SIMD");
  if (!widest || !*widest)
    widest = avx512_set.name;
  const bool allows_avx512 = names(widest, &avx512_set);
  const bool allows_avx2 = allows_avx512 || names(widest, &avx2_set);
  if (!allows_avx2 && !names(widest, &portable_set))
    fail(a, MLIP_BAD_ARGUMENT, "MLIP_SIMD is \"%s\"; use avx512, avx2 or portable", widest);

  int n = 0;
#ifdef __x86_64__
  if (allows_avx512 && __builtin_cpu_supports("x86-64-v4"))
    sets[n++] = &avx512_set;
  if (allows_avx2 && __builtin_cpu_supports("x86-64-v3"))
    sets[n++] = &avx2_set;
#endif
  sets[n++] = &portable_set;
  sets[n] = NULL;
}
