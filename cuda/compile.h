/* A schedule's kernels, compiled by NVRTC for the GPU at hand. */
#pragma once
#include "source.h"

#include <stdint.h>

/* Launches that differ only in their addresses have one kernel, which is called kernel_<index>. */
typedef struct {
  const plan *plan;
  const launch **examples; /* by kernel: a launch of it */
  int n_kernels;
} kernel_list;

/* Sets launch.kernel throughout. */
kernel_list list_kernels(arena *a, const plan *p, stage_schedule *schedules);
/* `variants` has a digit for each kernel. */
const char *source_of(arena *a, const kernel_list *list, const char *variants);

/* Those of kernel k that differ in their source, in the order of VARIANTS. Among equals the default counts.
 */
const char *distinct_variants(arena *a, const kernel_list *list, int k);
/* Kernel k in each of these variants but the default. */
const char *source_of_rivals(arena *a, const kernel_list *list, int k, const char *variants);
const char *name_of_rival(arena *a, int k, char variant);

uint64_t digest_of_text(uint64_t digest, const char *text);
uint64_t digest_of_source(const char *source); /* with its headers */

typedef struct {
  char *image; /* for cuModuleLoadData */
  char *log;   /* with each kernel's registers and spills */
} compiled_source;

/* `capability` is 90 for sm_90. It needs no GPU. */
compiled_source compile_source(arena *a, const char *source, int capability);
