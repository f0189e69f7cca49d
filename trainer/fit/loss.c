#include "fit/loss.h"

#include "settings.h"

/* weight × ρ(|unit × (x - label)|); x becomes its derivative. ε rounds off the norm's corner at zero. */
static double term(const loss_weights *w, double *x, const double *target, int n, double unit, double epsilon,
                   double weight) {
  if (isnan(*target))
    return memset(x, 0, n * sizeof *x), 0;
  double square = 0;
  for (int k = 0; k < n; k++)
    x[k] = unit * (x[k] - target[k]), square += x[k] * x[k];
  const double delta = w->huber_delta, norm = sqrt(square + (w->function == NORM ? epsilon * epsilon : 0));
  const double slope =
      w->function == L2 ? 2 : 1 / (w->function == HUBER ? fmax(norm, delta) : norm); /* ρ'(x) / x */
  for (int k = 0; k < n; k++)
    x[k] *= weight * unit * slope;
  return weight * (w->function == L2     ? square
                   : w->function == NORM ? norm
                   : norm < delta        ? square / (2 * delta)
                                         : norm - delta / 2);
}

static double mean_diagonal(const double *virial) {
  return (virial[0] + virial[1] + virial[2]) / 3;
}

/* The pressure and the rest of the virial are two terms. `offset` is in eV an atom. */
static double virial_term(const loss_weights *w, double *virial, const double *target, double offset,
                          double unit, double weight) {
  static const double zeros[6];
  if (isnan(*target))
    return term(w, virial, target, 6, 0, 0, 0);
  for (int k = 0; k < 6; k++)
    virial[k] -= target[k];
  double pressure = mean_diagonal(virial);
  for (int k = 0; k < 3; k++)
    virial[k] -= pressure;
  pressure += offset / unit;
  const double loss = term(w, virial, zeros, 6, unit, 1e-3, weight) +
                      term(w, &pressure, zeros, 1, unit, 1e-3, w->pressure->share * weight);
  for (int k = 0; k < 3; k++)
    virial[k] += pressure / 3; /* the other slopes have no trace to take out */
  return loss;
}

double loss_and_slopes(const loss_weights *w, double scale, batch *b, pressure_votes *votes) {
  double loss = 0;
  size_t first_atom = 0;
  for (int k = 0; k < b->n_frames; first_atom += b->frames[k++].about.n_atoms) {
    const frame *f = &b->frames[k];
    const mlip_results r = results_at(b, k, first_atom);
    const double per_atom = 1.0 / f->about.n_atoms,
                 weight = scale * f->about.weight * (f->replay ? 1 : w->by_type[f->about.type]);
    const double *by_label = f->about.label_weights;
    const double energy_weight = weight * by_label[ENERGY_WEIGHT] * w->energy / w->frames;
    const double virial_weight = weight * by_label[VIRIAL_WEIGHT] * w->virial / w->frames;
    const double force_weight = weight * by_label[FORCES_WEIGHT] / w->atoms;
    const double charge_weight = weight * by_label[CHARGES_WEIGHT] * w->charge / w->atoms;
    loss += term(w, r.energy, &f->about.energy, 1, per_atom, 3e-4, energy_weight);
    if (r.virial && virial_weight > 0 && !f->replay)
      vote_on_offset(w->pressure, per_atom * (mean_diagonal(r.virial) - mean_diagonal(f->about.virial)),
                     weight / scale * by_label[VIRIAL_WEIGHT], votes);
    const double offset = f->replay ? 0 : w->pressure->offset;
    if (r.virial)
      loss += virial_term(w, r.virial, f->about.virial, offset, per_atom, virial_weight);
    for (size_t atom = 0; atom < (size_t)f->about.n_atoms; atom++) {
      if (r.forces)
        loss += term(w, r.forces + 3 * atom, f->atoms[atom].force, 3, 1, 1e-3, force_weight);
      if (r.charges)
        loss += term(w, r.charges + atom, &(double){f->atoms[atom].charge}, 1, 1, 1e-3, charge_weight);
    }
  }
  return loss / scale;
}
