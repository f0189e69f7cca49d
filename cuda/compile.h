/* A schedule's kernels, compiled by NVRTC for the GPU at hand. */
#pragma once
#include "source.h"

/* Launches that differ only in their addresses have one kernel, which is called kernel_<index>. */
typedef struct {
  const plan *plan;
  const launch **examples; /* by kernel: a launch of it */
  int n_kernels;
} kernel_list;

/* Sets launch.kernel throughout. */
kernel_list list_kernels(arena *a, const plan *p, stage_schedule *schedules);
/* `widths` gives each kernel's variant: the most channels of a thread, as the digit 1, 2 or 4. */
const char *source_of(arena *a, const kernel_list *list, const char *widths);

typedef struct {
  char *image; /* for cuModuleLoadData */
  char *log;   /* with each kernel's registers and spills */
} compiled_source;

/* `capability` is 90 for sm_90. It needs no GPU. */
compiled_source compile_source(arena *a, const char *source, int capability);
