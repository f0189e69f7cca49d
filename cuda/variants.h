/* Which variant of each generated kernel runs. variants.c loads those that are pinned or cached. Otherwise
 * tuning.c times them, on the engine that sample.c sets up.
 *
 * A choice is written as KEY:DIGITS, with a digest of the kernels' source, and a digit for each kernel. */
#pragma once
#include "engine.h"

/* variants.c. backend/backend.h describes the first two. */
void load_kernels(engine *e, const char *pinned);
const char *tune_kernels(engine *e);
void unload_kernels(engine *e);
/* Kernel k in one variant, which has this name in the module. */
kernel find_variant(engine *e, CUmodule module, const char *name, int k, char variant);

/* tuning.c. Changes e->variants to the fastest, which it leaves in e->rivals. It returns false, and changes
 * nothing, if the GPU lacks the memory. */
bool time_variants(engine *e);
/* On a tuner's engine, this takes the place of each generated launch on a tile. */
void record_contest(engine *e, const stage *st, const launch *l);

/* sample.c */
typedef struct {
  engine engine;
  plan plan;        /* with hooks that need no other rank */
  real *parameters; /* for training: random ones, on the host */
  int n_atoms;
  double *positions, *by_forces;
  int *elements;
} sample;

/* A second engine like `e`, with its kernels and weights, and one tile of atoms. All else is its own, so
 * running it leaves no trace in `e`. `s` must be zeroed; close its engine even if this fails. */
void open_sample(sample *s, arena *a, const engine *e);
void run_sample(sample *s); /* forward and, for training, the gradient */
