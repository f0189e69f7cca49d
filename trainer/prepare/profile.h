/* A few numbers that say how large a frame's labels are, and how large its geometry lets them be. */
#pragma once
#include "prepare/dataset.h"

typedef enum {
  /* Of the labels; NaN where there is none. */
  ENERGY_SIZE, /* per atom, above the references */
  FORCE_SIZE,  /* the largest on an atom */
  VIRIAL_SIZE, /* the largest component, per atom */
  CHARGE_SIZE, /* the largest on an atom */
  /* Of the nuclear repulsion, on the atom that has most of it. */
  CONTACT_FORCE,
  CONTACT_ENERGY,
  /* Others. */
  WHOLE_ENERGY, /* the label per atom, as it is */
  SPACING,      /* the mean over the atoms of the nearest distance */
  NEIGHBOURS,   /* likewise, of their number within 5 Å */
  N_SIZES
} size_kind;

static const size_kind label_sizes[] = {ENERGY_SIZE, FORCE_SIZE, VIRIAL_SIZE, CHARGE_SIZE};

typedef struct {
  float sizes[N_SIZES];
  float explained[N_SIZES]; /* how much of each label the repulsion could account for */
  float push;               /* the force label along CONTACT_FORCE; NaN if that atom has none */
  float contact_distance;   /* from that atom to its nearest neighbour */
  int32_t contact_atom;
  bool is_uniform; /* all atoms have about the same repulsion */

  bool has_lone_atom; /* far from all others */
  float lone_force;   /* the largest label on such an atom, less what the charges of ions could explain */
  int32_t lone_atom;

  float mean_number;  /* atomic */
  uint32_t chemistry; /* a hash of the set of elements, the charge and the spin */
} profile;

/* Collective. One for each frame, whose entry must have its residual. The caller frees them. */
profile *profile_frames(const dataset *data, frame_set set);
/* Whether they have the same elements, in about the same proportions. */
bool are_kin(const profile *a, const profile *b);
/* Whether the geometries, too, are so alike that the labels must be too. */
bool are_peers(const profile *a, const profile *b);
