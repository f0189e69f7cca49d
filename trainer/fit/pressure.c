/* Fits the offset of the labelled pressures, by small steps towards a median. */
#include "fit/pressure.h"

#include "base/ranks.h"

#define LONGEST_STEP 0.01 /* eV an atom */
#define STEP_BY_RATE 5    /* an offset that outran the weights would take up errors of theirs */
#define FIRST_MOVE                                                                                           \
  0.1                   /* a fraction of the run; before it, the errors are the model's and not the labels'  \
                         */
#define SIGN_WIDTH 1e-3 /* eV an atom */
#define LEAST_DOUBT 0.01
#define HOPELESS_ERROR 1.0 /* eV an atom; Pulay's offset is well below it */

/* A pressure p on the diagonal has the norm √3 p. */
pressure_fit new_pressure_fit(double learning_rate) {
  return (pressure_fit){.weight = sqrt(3), .step = fmin(LONGEST_STEP, STEP_BY_RATE * learning_rate)};
}

static double smooth_sign(double x) {
  return x / hypot(x, SIGN_WIDTH);
}

/* The offset moves towards the median of the labels' excess, and the doubt draws it back to zero. So it only
 * stays where the energies keep pushing the pressures away from their labels, and where those are fitted
 * well enough for an offset to show. Frames of one volume give none. */
void vote_on_offset(const pressure_fit *p, double error, double weight, pressure_votes *votes) {
  if (!isfinite(error))
    return;
  const double left = error + p->offset;
  const double doubt = fmin(1, LEAST_DOUBT + fabs(left) / HOPELESS_ERROR);
  votes->weight += weight;
  votes->push -= weight * (smooth_sign(left) + doubt * smooth_sign(p->offset));
}

void move_offset(pressure_fit *p, pressure_votes votes, double frames, double done) {
  if (done < FIRST_MOVE)
    return;
  SUM_OVER_RANKS(votes);
  p->offset += (1 - done) * p->step * votes.push / fmax(votes.weight, frames);
}
