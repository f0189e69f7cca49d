/* The options by which a user says what a file's labels are called, and what their numbers mean. */
#pragma once
#include "base/options.h"

typedef enum { ENERGY, FORCES, VIRIAL, STRESS, CHARGES, N_LABELS } label;
#define LABEL_NAMES ((const char *const[]){"energy", "forces", "virial", "stress", "charges"})

typedef struct {
  const char *keys[N_LABELS]; /* lists with commas; "none" ignores a label */
  int energy_unit, length_unit;
  bool declares_energy_unit, declares_length_unit;
  const char *forces_unit, *stress_unit;
  int stress_sign, virial_sign; /* 0 for the usual one, 1 for its opposite */
  bool forces_are_gradients;
  bool ignores_state; /* the total charge and the multiplicity */

  /* These are the program's to set. */
  bool may_lack_labels;   /* any of them */
  bool may_be_unlabelled; /* but a file with some labels must be as complete as training needs */
  const char *types;      /* the elements of numbered atom types, with commas */
} reading;

#define ENERGY_CHOICES "eV|kcal/mol|kJ/mol|Hartree|Ry|meV"
#define LENGTH_CHOICES "angstrom|bohr|nm"

/* clang-format off */
#define READING_OPTIONS(r) \
  {NULL, NULL, "Labels (each file is searched for these keys, then the usual ones; \"none\" ignores a label):", .low = 0}, \
  {"energy-key", "KEY,...", "the total energy", .string = &(r).keys[ENERGY]}, \
  {"forces-key", "KEY,...", "the forces", .string = &(r).keys[FORCES]}, \
  {"virial-key", "KEY,...", "the virial", .string = &(r).keys[VIRIAL]}, \
  {"stress-key", "KEY,...", "the stress", .string = &(r).keys[STRESS]}, \
  {"charges-key", "KEY,...", "the partial charges", .string = &(r).keys[CHARGES]}, \
  {"energy-unit", ENERGY_CHOICES, "", "eV", .choice = &(r).energy_unit, .is_set = &(r).declares_energy_unit}, \
  {"length-unit", LENGTH_CHOICES, "", "angstrom", .choice = &(r).length_unit, .is_set = &(r).declares_length_unit}, \
  {"forces-unit", "UNIT", "such as eV/A, Hartree/bohr or Ry/bohr (default: energy / length)", .string = &(r).forces_unit}, \
  {"stress-unit", "UNIT", "such as eV/A^3, GPa, kbar, bar or Ry/bohr^3 (default: energy / length³)", .string = &(r).stress_unit}, \
  {"stress-sign", "ase|vasp", "VASP's is positive under compression", "ase", .choice = &(r).stress_sign}, \
  {"virial-sign", "minus|plus", "the virial is this sign × ASE's stress × volume", "minus", .choice = &(r).virial_sign}, \
  {"forces-are-gradients", NULL, "what is called the forces is +dE/dx", .flag = &(r).forces_are_gradients}, \
  {"ignore-charge-and-spin", NULL, "as if no frame had a total charge or a multiplicity", .flag = &(r).ignores_state}
/* clang-format on */

bool ignores(const reading *how, label which);
/* Text that differs if the same file would be read differently. */
const char *reading_text(const reading *how);

/* The factors from a file's numbers to eV and Å, with the usual signs. */
typedef struct {
  double energy, length, forces, stress, virial;
  bool knows_stress; /* its unit was declared or stated */
} units;

/* The names of units, where a file states them. */
typedef struct {
  const char *energy, *length, *forces, *stress;
} stated_units;

units units_of(const reading *how);
/* The options go before what the file at `path` states. */
units units_in(const reading *how, stated_units stated, const char *path);
double energy_unit_named(const char *name); /* in eV, or 0 */
