/* What the tests of a device share. */
#pragma once
#include "../emulation/toolkit.h"
#include "context.h"
#include "support.h"

#include <dlfcn.h>

#define WIDE_ACENET "acenet {\"layers\": 2, \"channels\": 32, \"state_l_max\": 1, \"shortest\": 1.4}"
#define DEEP_ACENET "acenet {\"layers\": 3, \"channels\": 24, \"hidden\": 40, \"l_max\": 2}"

static mlip_potential *potential;
__attribute__((unused)) static sample expected, found; /* too large for the stack */
static arena memory;

/* NULL but on the emulated GPU. */
static emulated_counts (*count)(void);
static void (*transfer)(void *, const void *, size_t);

enum { ON_CPU, ON_DEVICE, N_WAYS };

/* Where the device under test is the CPU, the two differ in their threads. */
static inline mlip_context *open_context(int way, mlip_options options) {
  options.device = way == ON_DEVICE ? test_device() : "cpu";
  options.threads = way == ON_DEVICE ? 2 : 1;
  return context_with(potential, options);
}

static inline void evaluate_on_cpu(sample *s) {
  mlip_context *c = open_context(ON_CPU, (mlip_options){0});
  evaluate(c, s);
  mlip_context_free(c);
}

static inline void use_potential(const char *recipe) {
  mlip_potential_free(potential);
  potential = random_potential(recipe);
}

static inline void look_for_emulation(void) {
  const char *path = getenv("MLIP_CUDA_LIBRARY");
  void *library = path ? dlopen(path, RTLD_NOW) : NULL;
  if (!library)
    return;
  count = dlsym(library, "emulated_count");
  transfer = dlsym(library, "emulated_transfer");
}

static inline int repair_the_gpu(void **) {
  static const char *const faults[] = {"EMULATED_FAULT",  "EMULATED_COPY_LIMIT", "EMULATED_GPUS",
                                       "EMULATED_MEMORY", "EMULATED_LOST_AFTER", "EMULATED_COMPILER",
                                       "EMULATED_SOLVER", "EMULATED_FFT",        "SLURM_JOB_GPUS"};
  for (int k = 0; k < COUNT(faults); k++)
    unsetenv(faults[k]);
  return 0;
}
