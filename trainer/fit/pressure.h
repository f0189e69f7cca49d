/* A code that differentiates at a fixed basis gives pressures that are offset against the slope of its
 * energies. This Pulay stress adds a constant to each atom's virial (Francis and Payne 1990). It is fitted
 * along with the weights, so that the energies set the mean pressure and the labels say how it varies. The
 * offset is no part of the potential. */
#pragma once

typedef struct {
  double weight; /* the pressure's weight over that of the rest of the virial */
  double offset; /* what the labels have in excess on the virial's diagonal, in eV an atom */
  double step;   /* the most that one batch moves it */
} pressure_fit;

/* Sums over a batch's frames. Only doubles, so that ranks can sum them. */
typedef struct {
  double weight;
  double push; /* towards a greater offset */
} pressure_votes;

pressure_fit new_pressure_fit(double learning_rate);
/* `error` is a frame's prediction less its label, in eV an atom, or NaN. */
void vote_on_offset(const pressure_fit *p, double error, double weight, pressure_votes *votes);
/* After a step. `frames` is a batch's usual size, and `done` the fraction of the run that is over.
 * Collective.
 */
void move_offset(pressure_fit *p, pressure_votes votes, double frames, double done);
