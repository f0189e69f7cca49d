/* The functions of a distance that radial networks start from, and their envelopes. */
#include "layers/radial.h"

#include <math.h>
#include <string.h>

enum { CHANNEL_MULTIPLE = 4 };

/* A constant with a channel for each value, and spare ones, so that they fill whole vectors. */
static view channel_numbers(graph *g, const double *values, int count) {
  const int channels = ROUND_UP(count, CHANNEL_MULTIPLE);
  double *padded = NEW(g->arena, double, channels);
  memcpy(padded, values, count * sizeof(double));
  return by(graph_constant(g, 1, 1, channels, padded), ROW_FIRST);
}

/* ---- Bessel functions ---- */

/* The inputs of the formulas on distances. */
enum { DISTANCE, PAIR_CUTOFF, INVERSE_RADIUS };

static views distance_and_cutoff(graph *g, const distances *at) {
  /* If all pairs have one cutoff, the second is not read. */
  return VIEWS(at->r, at->grid->cutoffs ? pair_numbers(g, at, at->grid->cutoffs) : at->r);
}

/* r / cutoff */
static expr reduced_distance(const graph *g, formula *f, const distances *at) {
  const expr r = load(f, DISTANCE, 0);
  return at->grid->cutoffs ? divided(f, r, load(f, PAIR_CUTOFF, 0)) : times(f, 1 / g->cutoff, r);
}

static expr envelope_of(const graph *g, formula *f, const distances *at, const bessel_basis *basis) {
  const expr x = reduced_distance(g, f, at);
  if (basis->power)
    return polynomial_envelope(f, x, basis->power);
  /* XPLOR's is the smooth step 3y² - 2y³ of y = (cutoff² - r²) / (cutoff² - kink²). */
  const double at_kink = 1 - pow(at->grid->kink / g->cutoff, 2);
  const expr y = saturate(f, times(f, 1 / at_kink, one_minus(f, mul(f, x, x))));
  return polynomial(f, y, (const double[]){0, 0, 3, -2}, 4);
}

view bessel_envelope(graph *g, const distances *at, const bessel_basis *basis, double gain) {
  formula *f = formula_new(g->arena);
  store(f, 0, 0, times(f, gain, envelope_of(g, f, at, basis)));
  return computed(g, f, distance_and_cutoff(g, at), 1);
}

/* 1 / the mean of the two elements' radii */
static view inverse_radii(graph *g, const distances *at, const double *radii) {
  const int n = g->n_elements;
  const int n_pairs = n * n;
  double *inverses = NEW(g->arena, double, n_pairs);
  for (int pair = 0; pair < n_pairs; pair++)
    inverses[pair] = 2 / (radii[pair / n] + radii[pair % n]);
  return pair_numbers(g, at, inverses);
}

/* 1 / (1 + a x^q / (1 + x^(q - p))) with x = r / radius. The denominator is a sigmoid of log x. */
static expr agnesi_transform(formula *f, const double agnesi[3]) {
  const double a = agnesi[0];
  const double q = agnesi[1];
  const double p = agnesi[2];
  const expr inverse_radius = load(f, INVERSE_RADIUS, 0);
  const expr log_x = apply(f, TERM_LOG, mul(f, load(f, DISTANCE, 0), inverse_radius));
  const expr rise = apply(f, TERM_EXP, times(f, q, log_x));
  const expr damped = mul(f, rise, apply(f, TERM_SIGMOID, times(f, p - q, log_x)));
  return apply(f, TERM_INVERSE, plus(f, 1, times(f, a, damped)));
}

/* What all the functions share: x = r / cutoff, and the factor 2 envelope / r. */
enum { ARGUMENT, FACTOR };
static view argument_and_factor(graph *g, const distances *at, const bessel_basis *basis) {
  views in = distance_and_cutoff(g, at);
  formula *f = formula_new(g->arena);
  expr x = reduced_distance(g, f, at);
  if (basis->agnesi) {
    in.at[in.n++] = inverse_radii(g, at, basis->radii);
    x = times(f, 1 / g->cutoff, agnesi_transform(f, basis->agnesi));
  }
  const expr envelope = basis->envelope_last ? constant(f, 1) : envelope_of(g, f, at, basis);
  store(f, 0, ARGUMENT, x);
  store(f, 0, FACTOR, divided(f, times(f, 2 / g->cutoff, envelope), x));
  return computed(g, f, in, 1);
}

view bessel(graph *g, const distances *at, const bessel_basis *basis) {
  double *decays = NEW(g->arena, double, basis->count);
  for (int k = 0; k < basis->count; k++)
    decays[k] = pow(2. / (k + 1), basis->decay);
  const view scalars = argument_and_factor(g, at, basis);
  const view frequencies = channel_numbers(g, basis->frequencies, basis->count);
  const view amplitudes = channel_numbers(g, decays, basis->count);

  enum { SCALARS, FREQUENCIES, AMPLITUDES };
  formula *f = formula_new(g->arena);
  const expr frequency = load(f, FREQUENCIES, 0);
  const expr wave = apply(f, TERM_SINE, mul(f, load(f, SCALARS, ARGUMENT), frequency));
  const expr scaled = mul(f, wave, load(f, SCALARS, FACTOR));
  store(f, 0, 0, mul(f, scaled, load(f, AMPLITUDES, 0)));
  const view padded = computed(g, f, VIEWS(scalars, frequencies, amplitudes), frequencies.channels);
  return reshaped(padded, 1, basis->count);
}

/* ---- Gaussians ---- */

view gaussians(graph *g, view r, const double *centres, const double *rates, int count) {
  enum { R, CENTRES, RATES };
  formula *f = formula_new(g->arena);
  const expr centre = load(f, CENTRES, 0);
  const expr distance = load(f, R, 0);
  const expr offset = sub(f, distance, centre);
  const expr minus_square = mul(f, sub(f, centre, distance), offset);
  store(f, 0, 0, apply(f, TERM_EXP, mul(f, minus_square, load(f, RATES, 0))));
  const view by_centre = channel_numbers(g, centres, count);
  const view by_rate = channel_numbers(g, rates, count);
  const view padded = computed(g, f, VIEWS(r, by_centre, by_rate), by_centre.channels);
  return reshaped(padded, 1, count);
}

view cosine_cutoff(graph *g, view r, double gain) {
  formula *f = formula_new(g->arena);
  const expr x = times(f, 1 / g->cutoff, load(f, 0, 0));
  store(f, 0, 0, times(f, gain, cosine_envelope(f, x)));
  return computed(g, f, VIEWS(r), 1);
}
