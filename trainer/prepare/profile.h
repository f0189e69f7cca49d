/* A few numbers that say how large a frame's labels are, and how large its geometry lets them be. */
#pragma once
#include "prepare/dataset.h"

typedef enum {
  /* Of the labels; NaN where there is none. */
  ENERGY_SIZE, /* per atom, above the references */
  FORCE_SIZE,  /* the largest on an atom */
  VIRIAL_SIZE, /* the largest component, per atom */
  CHARGE_SIZE, /* the largest on an atom */
  N_LABEL_SIZES,
  /* Of the nuclear repulsion, on the atom that has most of it. */
  CONTACT_FORCE = N_LABEL_SIZES,
  CONTACT_ENERGY,
  WHOLE_ENERGY, /* the label per atom, as it is */
  N_SIZES
} size_kind;

typedef struct {
  float sizes[N_SIZES];
  float explained[N_LABEL_SIZES]; /* how much of each the repulsion could account for */
  float push;                     /* the force label along CONTACT_FORCE; NaN if that atom has none */
  float contact_distance;         /* from that atom to its nearest neighbour */
  int32_t contact_atom;

  float spacing, neighbours; /* means over the atoms: the nearest distance, and the number within 5 Å */
  float mean_number;         /* atomic */
  bool has_lone_atom;
  uint32_t chemistry; /* a hash of the set of elements, the charge and the spin */
} profile;

/* Collective. One for each frame, whose entry must have its residual. The caller frees them. */
profile *profile_frames(const dataset *data, frame_set set);
/* Whether they have the same elements, in about the same shares. */
bool are_kin(const profile *a, const profile *b);
/* Whether the geometries, too, are so alike that the labels must be too. */
bool are_peers(const profile *a, const profile *b);
