/* From the factors between a file's labels to the options that would mend them. */
#pragma once
#include "data/reading.h"

#define N_COMPARED (VIRIAL + 1) /* ENERGY, FORCES and VIRIAL */

typedef struct {
  /* Label over truth, but for a factor that they share; NaN where the data does not tell. */
  double factors[N_COMPARED], scatters[N_COMPARED];
  const char *standard; /* another file, against which that shared factor is 1; or NULL */
  double force_size;    /* the labels' root mean square, or NaN */
  bool is_unstable;     /* the forces drive bonded atoms on when they are displaced, and not back */
  bool has_label[N_COMPARED];
  bool reads_stress; /* and not a virial */
} finding;

typedef struct {
  const char *conflict;      /* such as "the forces are -1 times what the energies imply" */
  const char *cause, *flags; /* both NULL if no options explain it */
  const char *other_flags;   /* that explain it as well, or NULL */
  label culprit;
} diagnosis;

diagnosis diagnose(const finding *found, const reading *how);
const char *gradients_flag(const reading *how); /* that reverses the forces */
/* The options that apply to this file: none, if it is packed. */
const reading *reading_of(const char *path, const reading *how);
/* What to say after the options that mend this file, one of `n_files`. */
const char *where_to_give(const char *path, int n_files);
