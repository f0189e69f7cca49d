/* checkpoint.h5, which docs/formats.md describes. Any device and any number of ranks can resume it. */
#pragma once
#include "base/hdf5_file.h"
#include "fit/state.h"
#include "settings.h"

typedef struct {
  hdf5_file file;
  json_t *settings, *digests;
  json_t *potential;
} checkpoint;

/* Returns false if the folder has none. */
bool checkpoint_open(checkpoint *c, const char *folder);
/* With the run's settings and references, and its best weights so far. */
mlip_potential *checkpoint_potential(const checkpoint *c);
/* Those of the GPU's kernels that this rank had, or NULL. */
const char *checkpoint_variants(const checkpoint *c);
/* Collective. Closes the file. */
void checkpoint_restore(checkpoint *c, run_state *s, mlip_context *context);
/* Collective. */
void checkpoint_write(const char *folder, const train_settings *settings, const run_state *s,
                      const evaluator *trained, json_t *digests);
