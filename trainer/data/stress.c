/* Chooses between a frame's virial and its stress, and refuses a stress that can only be in another unit. */
#include "data/stress.h"

/* By how much a virial and a stress may differ. */
#define RELATIVE_TOLERANCE 0.05
#define STRESS_ROUNDING 1e-5 /* eV/Å³ */

static double distance(const double a[6], const double b[6]) {
  double square = 0;
  for (int k = 0; k < 6; k++)
    square += (a[k] - b[k]) * (a[k] - b[k]);
  return sqrt(square);
}

static double size_of(const given_tensor *t) {
  return distance(t->virial, (double[6]){0});
}

/* The Thomas-Fermi pressure of cold matter, which exceeds the true one. It is that of a gas of the electrons
 * that compression frees: p = (2/5) n (ħ²/2m) (3π² n)^(2/3). Their number is the fit of More (1985). */
static double thomas_fermi_pressure(const frame *f, double volume) {
  const double grams_per_cm3 = 1.66054; /* one dalton in 1 Å³ */
  const double kinetic = 3.80998;       /* ħ²/2m, in eV Å² */
  double density = 0;
  for (const atom_record *atom = f->atoms; atom < f->atoms + f->about.n_atoms; atom++) {
    const double x = 14.3139 * pow(grams_per_cm3 * f->about.n_atoms / (volume * atom->number), 0.6624);
    density += atom->number * x / (1 + x + sqrt(1 + 2 * x)) / volume;
  }
  return 0.4 * density * kinetic * pow(3 * M_PI * M_PI * density, 2.0 / 3);
}

/* Up to 800 GPa passes. Beyond that it takes dense matter, or close contacts, whose forces act over 1 Å. A
 * pressure p gives a virial of size √3 p V. */
static bool is_possible(const frame *f, double virial_size) {
  const double ordinary = 5; /* eV/Å³ */
  const double volume = volume_of(&f->about);
  if (virial_size <= sqrt(3) * ordinary * volume)
    return true;
  double contacts = 0;
  for (const atom_record *atom = f->atoms; atom < f->atoms + f->about.n_atoms; atom++)
    if (!isnan(atom->force[0]))
      contacts += hypot(hypot(atom->force[0], atom->force[1]), atom->force[2]);
  return virial_size <= sqrt(3) * (ordinary + 2 * thomas_fermi_pressure(f, volume)) * volume + contacts;
}

void set_virial(frame *f, const given_tensor *virial, const given_tensor *stress, bool knows_unit) {
  frame_record *about = &f->about;
  const double volume = volume_of(about);
  const double virial_size = size_of(virial);
  const double stress_size = size_of(stress);
  if (virial_size == 0 && stress_size == 0) {
    about->has_placeholder = virial->key || stress->key;
    return;
  }
  const bool virial_counts = virial_size > 0 && virial->weight != 0;
  const bool stress_counts = stress_size > 0 && stress->weight != 0;
  const double tolerance = RELATIVE_TOLERANCE * virial_size + STRESS_ROUNDING * volume;
  if (virial_counts && stress_counts && distance(virial->virial, stress->virial) > tolerance)
    frame_die(f,
              "%s is not -volume × %s: they differ in sign or unit; drop one with --stress-key none or "
              "--virial-key none",
              virial->key, stress->key);
  if (stress_counts && !virial_counts && !knows_unit && !is_possible(f, stress_size))
    frame_die(f,
              "%s has a norm of %.4g, too large for eV/Å³ at this density; give its unit with --stress-unit, "
              "and --stress-sign vasp if compression is positive, or use --stress-key none",
              stress->key, stress_size / volume);
  const given_tensor *chosen = virial_counts || stress_size == 0 ? virial : stress;
  memcpy(about->virial, chosen->virial, sizeof about->virial);
  about->label_weights[VIRIAL_WEIGHT] = chosen->weight;
}
