#include "layers/radial.h"

#include <math.h>
#include <string.h>

/* With spare channels, so that they fill whole vectors. */
static view channel_numbers(graph *g, const double *values, int count) {
  double *padded = memcpy(NEW(g->arena, double, ROUND_UP(count, 4)), values, count * sizeof(double));
  return by(graph_constant(g, 1, 1, ROUND_UP(count, 4), padded), ROW_FIRST);
}

static view cutoffs_of(graph *g, const distances *at) {
  return at->grid->cutoffs ? pair_numbers(g, at, at->grid->cutoffs) : at->r;
}

/* r / cutoff, with the two in the first slots. */
static expr reduced_distance(const graph *g, formula *f, const distances *at) {
  expr r = load(f, 0, 0);
  return at->grid->cutoffs ? divided(f, r, load(f, 1, 0)) : times(f, 1 / g->cutoff, r);
}

/* XPLOR's is the smooth step 3y² - 2y³ of y = (cutoff² - r²) / (cutoff² - kink²). */
static expr envelope_of(const graph *g, formula *f, const distances *at, const bessel_basis *basis) {
  expr x = reduced_distance(g, f, at);
  if (basis->power)
    return polynomial_envelope(f, x, basis->power);
  expr y = saturate(f, times(f, 1 / (1 - pow(at->grid->kink / g->cutoff, 2)), one_minus(f, mul(f, x, x))));
  return polynomial(f, y, (const double[]){0, 0, 3, -2}, 4);
}

view bessel_envelope(graph *g, const distances *at, const bessel_basis *basis, double gain) {
  formula *f = formula_new(g->arena);
  store(f, 0, 0, times(f, gain, envelope_of(g, f, at, basis)));
  return computed(g, f, VIEWS(at->r, cutoffs_of(g, at)), 1);
}

view bessel(graph *g, const distances *at, const bessel_basis *basis) {
  const int n = g->n_elements;
  views in = VIEWS(at->r, cutoffs_of(g, at));
  formula *f = formula_new(g->arena);
  expr x = reduced_distance(g, f, at);
  if (basis->agnesi) {
    double *rates = NEW(g->arena, double, n *n);
    for (int pair = 0; pair < n * n; pair++)
      rates[pair] = 2 / (basis->radii[pair / n] + basis->radii[pair % n]);
    in.at[in.n++] = pair_numbers(g, at, rates);
    const double a = basis->agnesi[0], q = basis->agnesi[1], p = basis->agnesi[2];
    expr logarithm = apply(f, TERM_LOG, mul(f, load(f, 0, 0), load(f, 2, 0))),
         rise = apply(f, TERM_EXP, times(f, q, logarithm));
    expr damped = mul(f, rise, apply(f, TERM_SIGMOID, times(f, p - q, logarithm)));
    x = times(f, 1 / g->cutoff, apply(f, TERM_INVERSE, plus(f, 1, times(f, a, damped))));
  }
  store(f, 0, 0, x);
  store(f, 0, 1,
        divided(f,
                times(f, 2 / g->cutoff, basis->envelope_last ? constant(f, 1) : envelope_of(g, f, at, basis)),
                x));
  view scalars = computed(g, f, in, 1), frequencies = channel_numbers(g, basis->frequencies, basis->count);
  double *amplitudes = NEW(g->arena, double, basis->count);
  for (int k = 0; k < basis->count; k++)
    amplitudes[k] = pow(2. / (k + 1), basis->decay);

  f = formula_new(g->arena);
  expr wave = apply(f, TERM_SINE, mul(f, load(f, 0, 0), load(f, 1, 0))), scaled = mul(f, wave, load(f, 0, 1));
  store(f, 0, 0, mul(f, scaled, load(f, 2, 0)));
  in = VIEWS(scalars, frequencies, channel_numbers(g, amplitudes, basis->count));
  return reshaped(computed(g, f, in, frequencies.channels), 1, basis->count);
}

view gaussians(graph *g, view r, const double *centres, const double *rates, int count) {
  formula *f = formula_new(g->arena);
  expr centre = load(f, 1, 0), distance = load(f, 0, 0),
       exponent = mul(f, sub(f, centre, distance), sub(f, distance, centre));
  store(f, 0, 0, apply(f, TERM_EXP, mul(f, exponent, load(f, 2, 0))));
  view in[] = {channel_numbers(g, centres, count), channel_numbers(g, rates, count)};
  return reshaped(computed(g, f, VIEWS(r, in[0], in[1]), in[0].channels), 1, count);
}

view cosine_cutoff(graph *g, view r, double gain) {
  formula *f = formula_new(g->arena);
  store(f, 0, 0, times(f, gain, cosine_envelope(f, times(f, 1 / g->cutoff, load(f, 0, 0)))));
  return computed(g, f, VIEWS(r), 1);
}
