/* Compiles and loads the generated kernels, each in one of its variants. */
#include "engine.h"

#include <stdlib.h>
#include <string.h>

static void load_variants(engine *e, const char *widths) {
  gpu *g = &e->gpu;
  const kernel_list *list = &e->kernel_list;
  arena *work = arena_temporary(e->arena);
  LIBRARY(g, cuModuleLoadData(&e->module,
                              compile_source(work, source_of(work, list, widths), g->capability).image));
  e->kernels = NEW(e->arena, kernel, list->n_kernels);
  for (int k = 0; k < list->n_kernels; k++) {
    const launch *l = list->examples[k];
    e->kernels[k].function = gpu_find_kernel(g, e->module, arena_printf(e->arena, "kernel_%d", k));
    if (l->kind == LAUNCH_ROWS || l->kind == LAUNCH_CENTRES)
      e->kernels[k].split = split_channels(work, e->graph, l, &l->tasks[0].step, widths[k] - '0');
  }
  arena_free(work);
}

void load_kernels(engine *e) {
  const char *given = getenv("MLIP_CUDA_VARIANTS");
  const int n = e->kernel_list.n_kernels;
  load_variants(e, memset(NEW(e->arena, char, n + 1), given ? given[0] : '0' + WIDEST, n));
}
