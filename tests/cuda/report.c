/* Prints what NVRTC makes of a potential's kernels, without a GPU: report FILE.mlip CAPABILITY [training] */
#include "compile.h"
#include "potential.h"

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  static arena memory;
  mlip_potential *p;
  if (argc < 3)
    return 2;
  if (FAILED(&memory) || mlip_load(argv[1], &p, &memory.error))
    return fprintf(stderr, "%s\n", memory.error.message), 1;
  const plan *planned =
      plan_graph(&memory, graph_derive(&memory, p->graph, &(mlip_options){.training = argc > 3}), SIZE_MAX,
                 MLIP_SHARD_NOTHING);
  return puts(compile_formulas(&memory, planned, atoi(argv[2])).log) < 0;
}
