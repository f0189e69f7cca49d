/* Finds which atoms of a frame are bonded, and whether its forces push close atoms apart. */
#include "consistency/bonds.h"

#include "consistency/sample.h"

#define LONGEST_BOND 1.3  /* times the sum of two covalent radii; crystals of the elements reach 1.2 */
#define LEAST_RADIUS 0.45 /* Å; atoms of dense hydrogen are farther apart than their radius says */
#define LEAST_FORCE 1e-4  /* in any unit */

/* Only dispersion holds these together, or in small clusters of mercury little more. */
static bool can_bond(int number) {
  return !is_listed(mlip_symbol(number), "He Ne Ar Kr Xe Rn Og Hg");
}

static double reach_of(const atom_record *atom) {
  return LONGEST_BOND * fmax(LEAST_RADIUS, mlip_covalent_radius(atom->number));
}

/* NULL for a faulty structure, which the screening names. */
static mlip_contact *contacts_of(const frame *f, double scale) {
  const size_t n = f->about.n_atoms;
  int as_they_are[MLIP_MAX_ATOMIC_NUMBER + 1]; /* mlip_contacts takes atomic numbers for elements */
  for (int z = 0; z <= MLIP_MAX_ATOMIC_NUMBER; z++)
    as_they_are[z] = z;
  double *positions = NEW(double, 3 * n);
  int *numbers = NEW(int, n);
  mlip_structure structure = structure_of(f, as_they_are, positions, numbers);
  for (size_t k = 0; k < 3 * n; k++)
    positions[k] *= scale;
  for (int k = 0; k < 9; k++)
    structure.cell[k / 3][k % 3] *= scale;
  double cutoff = 0;
  for (size_t atom = 0; atom < n; atom++)
    cutoff = fmax(cutoff, 2 * reach_of(&f->atoms[atom]));
  mlip_contact *contacts = NEW(mlip_contact, n);
  mlip_error error;
  if (mlip_contacts(&structure, cutoff, contacts, &error)) {
    free(contacts);
    contacts = NULL;
  }
  free(positions);
  free(numbers);
  return contacts;
}

bonds bonds_of(const frame *f, double scale) {
  mlip_contact *contacts = contacts_of(f, scale);
  if (!contacts)
    return (bonds){.fraction = NAN, .push = NAN};
  double n_able = 0;
  double n_bonded = 0;
  products push = {0};
  for (int k = 0; k < f->about.n_atoms; k++) {
    const atom_record *atom = &f->atoms[k];
    const mlip_contact *contact = &contacts[k];
    for (int c = 0; c < 3; c++)
      add_product(&push, atom->force[c], contact->force[c]);
    if (!can_bond(atom->number))
      continue;
    n_able++;
    n_bonded += contact->n_neighbours &&
                contact->nearest < reach_of(atom) + reach_of(&f->atoms[contact->nearest_atom]);
  }
  free(contacts);
  const bool has_forces = push.ll > LEAST_FORCE * LEAST_FORCE * 3 * f->about.n_atoms;
  return (bonds){.fraction = n_bonded / n_able, .push = has_forces ? correlation(push) : NAN};
}
