/* A structure and its labels, in eV and Å. NaN is a label that is not given; of a force or a virial, the
 * first component says so. The two records are also the rows of the native HDF5 file. */
#pragma once
#include "base/program.h"

typedef struct {
  double position[3], force[3];
  float charge;
  int32_t number; /* atomic */
} atom_record;

enum { ENERGY_WEIGHT, FORCES_WEIGHT, VIRIAL_WEIGHT, CHARGES_WEIGHT, N_WEIGHTS };
#define EQUAL_WEIGHTS {1, 1, 1, 1}
#define DEFAULT_TYPE "default"

typedef struct {
  int64_t first_atom; /* in its file */
  int64_t line;       /* of its header in the file that it came from, or 0 */
  double cell[3][3];
  double energy, virial[6];
  double charge, multiplicity, weight;
  int32_t n_atoms, type;           /* the latter indexes its file's names */
  int32_t periodic;                /* bit k for cell vector k */
  int32_t has_placeholder;         /* its stress was given as exactly zero, and so is ignored */
  double label_weights[N_WEIGHTS]; /* each multiplies `weight` */
} frame_record;

typedef struct {
  frame_record about;
  atom_record *atoms;
  const char *type; /* config_type */
  const char *path;
  long index; /* in that file, from 1 */
  bool replay;
} frame;

enum { MAX_ATOMS = 100000000 };

double volume_of(const frame_record *about); /* 0 unless it is periodic, with three vectors */
bool is_isolated_atom(const frame *f);
int count_known_forces(const frame *f); /* the atoms that have one */
/* "file:line (frame N)". The text holds until the next call. */
const char *place_of(const frame *f);
_Noreturn void frame_die(const frame *f, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Dies unless its values are usable. */
void require_sane(const frame *f);

/* Makes a label unknown; `which` is the index of its weight. */
void forget_label(frame *f, int which);
void forget_state(frame_record *about); /* its charge and multiplicity */
/* A weight of zero marks a placeholder, which no statistic and no error may count. */
void forget_unweighted_labels(frame *f);
/* The caller frees its atoms. */
frame unlabelled_copy(const frame *f);

/* Names that each get a number. Start it zeroed. */
typedef struct {
  int count;
  const char **at;
  json_t *index;
} name_table;
int intern_name(name_table *names, const char *name);
