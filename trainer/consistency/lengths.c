/* Positions in bohr that are read as Å leave no atom a bond, and give every atom one when converted. */
#include "consistency/bonds.h"
#include "consistency/consistency.h"
#include "consistency/remedy.h"
#include "consistency/sample.h"

#define BOHR 0.529177  /* Å */
#define HARDLY_ANY 0.1 /* a fraction of the atoms or the frames */
#define MOST 0.75      /* likewise */
#define PULL (-0.3)    /* a correlation of the forces with the repulsion */
#define DIMER_BOX 500  /* Å³; two atoms in a larger cell are a dimer, and no crystal */
enum { MOST_FRAMES = 32 };

static bool has_one_element(const frame *f) {
  for (int atom = 1; atom < f->about.n_atoms; atom++)
    if (f->atoms[atom].number != f->atoms->number)
      return false;
  return true;
}

/* In a gas or an expanded crystal, atoms pull at each other. Without forces, only a pressure rules that out,
 * or that the frame is a molecule of several elements. */
static bool may_be_expanded(const frame *f, double push) {
  if (!isnan(push))
    return push < PULL;
  if (!f->about.periodic)
    return has_one_element(f);
  return !(f->about.virial[0] + f->about.virial[1] + f->about.virial[2] > 0);
}

/* A dimer may be at any distance, and so says nothing. */
static bool is_dimer_or_atom(const frame *f) {
  const bool is_crystal = f->about.periodic && volume_of(&f->about) < DIMER_BOX;
  return f->about.n_atoms <= 2 && !is_crystal;
}

/* Each frame adds the fraction of its atoms that are bonded. */
static bool is_in_bohr(const dataset *data, frame_set file) {
  const long n_drawn = MIN(file.count, MOST_FRAMES);
  double n_frames = 0;
  double n_bonded = 0;
  double n_bonded_if_bohr = 0;
  double n_expanded = 0;
  for (long k = 0; k < n_drawn; k++) {
    const frame *f = dataset_peek(data, &file.at[k * file.count / n_drawn]);
    if (is_dimer_or_atom(f))
      continue;
    const bonds as_read = bonds_of(f, 1);
    if (isnan(as_read.fraction))
      continue;
    n_frames++;
    n_bonded += as_read.fraction;
    if (n_bonded >= HARDLY_ANY * n_drawn)
      return false;
    if (as_read.fraction > MOST)
      continue;
    const bonds converted = bonds_of(f, BOHR);
    n_bonded_if_bohr += converted.fraction;
    n_expanded += may_be_expanded(f, converted.push);
  }
  return n_bonded < HARDLY_ANY * n_frames && n_bonded_if_bohr > MOST * n_frames &&
         n_expanded < MOST * n_frames;
}

static _Noreturn void refuse(const dataset *data, const char *path) {
  die("%s: hardly any of its atoms has a neighbour within a bond's length: the likely cause is positions in "
      "bohr; give --length-unit bohr%s, with --energy-unit Hartree if all is in atomic units, or with "
      "--forces-unit eV/A --stress-unit eV/A^3 if only the positions are; or confirm --length-unit angstrom",
      path, where_to_give(path, data->n_sources));
}

void require_angstroms(const dataset *data, frame_set unscreened, const reading *how) {
  if (how->declares_length_unit && units_of(how).length == 1)
    return; /* the user has confirmed Å */
  while (unscreened.count) {
    const frame_set file = next_file(&unscreened);
    const char *path = data->sources[file.at->source].store.path;
    if (is_in_bohr(data, file) && !reading_of(path, how)->declares_length_unit)
      refuse(data, path);
  }
}
