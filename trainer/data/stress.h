/* A frame's virial, from the virial and the stress that its file gives. */
#pragma once
#include "data/frame.h"

typedef struct {
  const char *key;  /* NULL if it is not given */
  double virial[6]; /* what it means, in eV */
  double weight;
} given_tensor;

/* Dies if the two disagree, or if the stress is impossible for these atoms and its unit is not known. */
void set_virial(frame *f, const given_tensor *virial, const given_tensor *stress, bool knows_unit);
