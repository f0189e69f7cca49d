/* The baseline of the energies, and the force error that sets the weight decay. */
#include "fit/feedback.h"

#define BASELINE_LIMIT 0.05 /* eV an atom */
#define NEWEST_BATCH 0.5    /* its weight in the baseline */
#define TAKEN_OFF 0.9       /* of the baseline; the rest draws it back to zero */
#define FADING_POWER 20     /* the baseline is left out over about the last tenth of the run */
#define GREATEST_RELATIVE_ERROR 0.15

energy_baseline new_energy_baseline(void) {
  return (energy_baseline){.limit = BASELINE_LIMIT};
}

static void add_force_errors(batch_errors *sums, const frame *f, const double *predicted) {
  for (size_t atom = 0; atom < (size_t)f->about.n_atoms; atom++) {
    double square = 0;
    for (int k = 0; k < 3; k++)
      square += pow(predicted[3 * atom + k] - f->atoms[atom].force[k], 2);
    if (!isfinite(square))
      continue;
    sums->force_error += f->about.weight * sqrt(square);
    sums->atoms += f->about.weight;
  }
}

void add_batch_errors(batch_errors *sums, const batch *b, const energy_baseline *baseline) {
  size_t first_atom = 0;
  for (int k = 0; k < b->n_frames; k++) {
    const frame *f = &b->frames[k];
    const mlip_results predicted = results_at(b, k, first_atom);
    first_atom += f->about.n_atoms;
    const double error = (*predicted.energy - f->about.energy) / f->about.n_atoms;
    if (isfinite(error)) {
      sums->energy_error += f->about.weight * fmax(-baseline->limit, fmin(error, baseline->limit));
      sums->frames += f->about.weight;
    }
    if (predicted.forces)
      add_force_errors(sums, f, predicted.forces);
  }
}

void move_baseline(energy_baseline *baseline, const batch_errors *sums) {
  if (sums->frames > 0)
    baseline->mean += NEWEST_BATCH * (sums->energy_error / sums->frames - baseline->mean);
}

double baseline_in_loss(const energy_baseline *baseline, double done) {
  return TAKEN_OFF * (1 - pow(done, FADING_POWER)) * baseline->mean;
}

double relative_force_error(const batch_errors *sums, double force_scale) {
  if (sums->atoms == 0 || force_scale == 0)
    return 0;
  return fmin(sums->force_error / sums->atoms / force_scale, GREATEST_RELATIVE_ERROR);
}
