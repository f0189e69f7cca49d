/* Measures each frame for the screening. */
#include "prepare/profile.h"

#include "base/ranks.h"
#include "prepare/prepare.h"

#define IONISATION 15 /* eV for a charge of one; it grows about as the square */
#define ALONE 4.5     /* Å from its nearest neighbour */
#define IONIC_FORCE 3 /* eV/Å, between two double charges that far apart */
#define MARGIN 1.5    /* by which a true repulsion may exceed that of ZBL */
#define UNIFORM 1.5   /* no atom of a uniform frame has more than this times the mean repulsion */

/* The fractions by which like frames may differ. The count of neighbours jumps as a shell of a crystal
 * crosses the cutoff, so it may differ most. */
#define LIKE_COMPOSITION 0.1
#define LIKE_SPACING 0.06
#define LIKE_NEIGHBOURS 0.2

static double dot(const double *a, const double *b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

static void measure_labels(const frame *f, const entry *e, profile *p) {
  p->sizes[ENERGY_SIZE] = e->residual;
  p->sizes[WHOLE_ENERGY] = f->about.energy / e->n_atoms;
  p->sizes[FORCE_SIZE] = NAN; /* which fmax passes over, as it does labels that are not given */
  p->sizes[VIRIAL_SIZE] = NAN;
  p->sizes[CHARGE_SIZE] = NAN;
  if (!isnan(f->about.virial[0])) {
    for (int k = 0; k < 6; k++)
      p->sizes[VIRIAL_SIZE] = fmax(p->sizes[VIRIAL_SIZE], fabs(f->about.virial[k]) / e->n_atoms);
  }
  for (const atom_record *atom = f->atoms; atom < f->atoms + e->n_atoms; atom++) {
    p->sizes[FORCE_SIZE] = fmax(p->sizes[FORCE_SIZE], sqrt(dot(atom->force, atom->force)));
    p->sizes[CHARGE_SIZE] = fmax(p->sizes[CHARGE_SIZE], fabs(atom->charge));
  }
}

static void measure_chemistry(const frame *f, profile *p) {
  bool has_number[N_NUMBERS] = {0};
  double sum = 0;
  for (const atom_record *atom = f->atoms; atom < f->atoms + f->about.n_atoms; atom++) {
    has_number[atom->number] = true;
    sum += atom->number;
  }
  const double charge = isnan(f->about.charge) ? 0 : f->about.charge;
  p->mean_number = sum / f->about.n_atoms;
  p->chemistry = digest_of(state_hash(&f->about), has_number, sizeof has_number);
  p->explained[ENERGY_SIZE] += IONISATION * charge * charge / f->about.n_atoms;
}

static void measure_geometry(const frame *f, const mlip_contact *contacts, profile *p) {
  const int n = f->about.n_atoms;
  for (int atom = 0; atom < n; atom++) {
    const mlip_contact *c = &contacts[atom];
    p->sizes[SPACING] += c->nearest / n;
    p->sizes[NEIGHBOURS] += (double)c->n_neighbours / n;
    p->explained[ENERGY_SIZE] += MARGIN * c->energy / 2 / n; /* each pair has two atoms */
    p->explained[VIRIAL_SIZE] += MARGIN * c->squeeze * c->nearest / 2 / n;
    p->explained[FORCE_SIZE] = fmax(p->explained[FORCE_SIZE], MARGIN * c->squeeze);
    p->sizes[CONTACT_ENERGY] = fmax(p->sizes[CONTACT_ENERGY], c->energy);
    const double force = sqrt(dot(c->force, c->force));
    if (force < p->sizes[CONTACT_FORCE])
      continue;
    p->sizes[CONTACT_FORCE] = force;
    p->push = dot(f->atoms[atom].force, c->force) / force;
    p->contact_distance = c->nearest;
    p->contact_atom = atom;
  }
  const double mean_energy = 2 * p->explained[ENERGY_SIZE] / MARGIN;
  p->is_uniform = p->sizes[CONTACT_ENERGY] < UNIFORM * mean_energy;
}

static void measure_solitude(const frame *f, const mlip_contact *contacts, profile *p) {
  bool may_be_ionic = fabs(f->about.charge) > 0;
  for (int atom = 0; atom < f->about.n_atoms; atom++)
    may_be_ionic |= f->atoms[atom].number != f->atoms->number;
  for (int atom = 0; atom < f->about.n_atoms; atom++) {
    if (contacts[atom].nearest <= ALONE)
      continue;
    p->has_lone_atom = true;
    const double force =
        sqrt(dot(f->atoms[atom].force, f->atoms[atom].force)) - (may_be_ionic ? IONIC_FORCE : 0);
    if (!(force > p->lone_force))
      continue;
    p->lone_force = force;
    p->lone_atom = atom;
  }
}

profile *profile_frames(const dataset *data, frame_set set) {
  int as_they_are[N_NUMBERS];
  for (int z = 0; z < N_NUMBERS; z++)
    as_they_are[z] = z;
  profile *profiles = NEW(profile, set.count);
  double *positions = NULL;
  int *numbers = NULL;
  mlip_contact *contacts = NULL;
  const frame_set own = own_slice(set);
  for (const entry *e = own.at; e < own.at + own.count; e++) {
    const frame *f = dataset_peek(data, e);
    GROW(positions, 3 * (size_t)e->n_atoms);
    GROW(numbers, e->n_atoms);
    GROW(contacts, e->n_atoms);
    const mlip_structure structure = structure_of(f, as_they_are, positions, numbers);
    mlip_error error;
    if (mlip_contacts(&structure, SHORTEST_CUTOFF, contacts, &error))
      die_on_frame(f, &error);
    profile *p = &profiles[e - set.at];
    measure_labels(f, e, p);
    measure_chemistry(f, p);
    measure_geometry(f, contacts, p);
    measure_solitude(f, contacts, p);
  }
  ranks_gather_slices(profiles, set.count, sizeof *profiles);
  free(positions);
  free(numbers);
  free(contacts);
  return profiles;
}

static bool within(double fraction, double a, double b) {
  return fabs(a - b) <= fraction * fmax(a, b);
}

bool are_kin(const profile *a, const profile *b) {
  return a->chemistry == b->chemistry && within(LIKE_COMPOSITION, a->mean_number, b->mean_number);
}

bool are_peers(const profile *a, const profile *b) {
  return are_kin(a, b) && within(LIKE_SPACING, a->sizes[SPACING], b->sizes[SPACING]) &&
         within(LIKE_NEIGHBOURS, a->sizes[NEIGHBOURS], b->sizes[NEIGHBOURS]);
}
