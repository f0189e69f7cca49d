/* Prints what NVRTC makes of a potential's kernels, without a GPU: report FILE.mlip CAPABILITY [training] */
#include "compile.h"
#include "potential.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *compile_log(arena *a, const graph *model, bool training, int capability) {
  const graph *g =
      graph_derive(a, graph_inline_edge_scalars(a, model), &(mlip_options){.training = training});
  plan *p = plan_graph(a, g, SIZE_MAX, MLIP_SHARD_NOTHING);
  const kernel_list list = list_kernels(a, p, schedule_plan(a, p, MLIP_FULL));
  const char *widths = memset(NEW(a, char, list.n_kernels), '0' + WIDEST, list.n_kernels);
  return compile_source(a, source_of(a, &list, widths), capability).log;
}

int main(int argc, char **argv) {
  static arena memory;
  mlip_potential *p;
  if (argc < 3)
    return 2;
  if (FAILED(&memory) || mlip_load(argv[1], &p, &memory.error)) {
    fprintf(stderr, "%s\n", memory.error.message);
    return 1;
  }
  return puts(compile_log(&memory, p->graph, argc > 3, atoi(argv[2]))) < 0;
}
