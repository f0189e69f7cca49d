/* Reads frames one by one, from extended XYZ, AIMNet2's HDF5 or the native HDF5. */
#pragma once
#include "base/options.h"
#include "data/frame.h"

typedef enum { ENERGY, FORCES, VIRIAL, STRESS, CHARGES, N_LABELS } label;
#define LABEL_NAMES ((const char *const[]){"energy", "forces", "virial", "stress", "charges"})

typedef struct {
  const char *keys[N_LABELS];                /* "none" ignores a label, and NULL looks for the usual names */
  int energy_unit, length_unit, stress_unit; /* indices of the choices below */
  bool declares_energy_unit, declares_stress_unit;
  bool may_lack_labels;
} reading;

#define READING_OPTIONS(r)                                                                                   \
  {NULL, NULL, "Labels (found by themselves under the usual names; \"none\" ignores one):", .low = 0},       \
      {"energy-key", "KEY", "the total energy", .string = &(r).keys[ENERGY]},                                \
      {"forces-key", "KEY", "the forces", .string = &(r).keys[FORCES]},                                      \
      {"virial-key", "KEY", "the virial, -stress × volume", .string = &(r).keys[VIRIAL]},                    \
      {"stress-key", "KEY", "the stress, with ASE's sign", .string = &(r).keys[STRESS]},                     \
      {"charges-key", "KEY", "the partial charges", .string = &(r).keys[CHARGES]},                           \
      {"energy-unit", "eV|kcal/mol|kJ/mol|Hartree|Ry", "",                                                   \
       "eV",          .choice = &(r).energy_unit,      .is_set = &(r).declares_energy_unit},                 \
      {"length-unit", "angstrom|bohr|nm", "", "angstrom", .choice = &(r).length_unit}, {                     \
    "stress-unit", "GPa|kbar|bar", "(default: energy / length³)", .choice = &(r).stress_unit,                \
        .is_set = &(r).declares_stress_unit                                                                  \
  }

/* What a declared unit is in eV and Å. */
typedef struct {
  double energy, length, stress;
} units;
units units_of(const reading *how);

typedef struct reader {
  const char *path;
  reading how;
  const char *found[N_LABELS]; /* the keys in use so far, or NULL */
  frame frame;                 /* the last one read */
  bool keeps_extras;
  struct extras {
    char *columns, *entries, *fields; /* XYZ that has no meaning here; the last has a line for each atom */
  } extras;                           /* of the last frame, if kept; the caller frees them */
  int unit_hint;

  /* A format's own. `next` fills in what it has of `frame`. */
  bool (*next)(struct reader *r);
  void (*close)(struct reader *r);
  void *state;
} reader;

void reader_open(reader *r, const char *path, const reading *how);
/* After the last frame it checks that the labels were found, and closes the file. */
bool reader_next(reader *r);

/* The formats. The last two return false for a file that is not theirs. */
void open_xyz(reader *r);
bool open_native(reader *r);
bool open_aimnet(reader *r);
