/* The real spherical harmonics as formulas, and their coupling from Wigner's 3j symbols. */
#include "layers/harmonics.h"

#include <complex.h>
#include <math.h>

#define NEGLIGIBLE 1e-12 /* a coefficient this small is the rounding of a zero */
#define GRAIN 0x1p-46    /* coefficients are rounded to multiples of this */

static double factorial(int n) {
  double product = 1;
  for (int k = n; k > 1; k--)
    product *= k;
  return product;
}

/* (-1)^n */
static int alternating(int n) {
  return n % 2 ? -1 : 1;
}

/* N_lm Q_lm(z): the m-th derivative of the Legendre polynomial of degree l, with the harmonic's norm. */
static expr normalised_legendre(formula *f, int l, int m, expr z) {
  const double norm = sqrt((m ? 2 : 1) * (2 * l + 1) * factorial(l - m) / factorial(l + m)) / (1 << l);
  double c[MAX_DEGREE + 1] = {0};
  for (int k = 0; 2 * k <= l - m; k++)
    c[l - m - 2 * k] = norm * alternating(k) * factorial(2 * l - 2 * k) /
                       (factorial(k) * factorial(l - k) * factorial(l - m - 2 * k));
  return polynomial(f, z, c, l - m + 1);
}

/* Y_l,±m = N_lm Q_lm(z) {Re, Im}(x + iy)^m */
void spherical_harmonics(formula *f, const expr unit[3], int l_max, expr *Y) {
  const expr x = unit[0];
  const expr y = unit[1];
  const expr z = unit[2];
  expr re = constant(f, 1);
  expr im = constant(f, 0);
  for (int m = 0; m <= l_max; m++) {
    for (int l = m; l <= l_max; l++) {
      const expr q = normalised_legendre(f, l, m, z);
      Y[l * l + l + m] = mul(f, q, re);
      if (m > 0)
        Y[l * l + l - m] = mul(f, q, im);
    }
    const expr re_x = mul(f, re, x);
    const expr next_re = sub(f, re_x, mul(f, im, y));
    im = mul_add(f, re, y, mul(f, im, x));
    re = next_re;
  }
}

/* By Racah's formula. */
static double wigner_3j(int l1, int l2, int l3, int m1, int m2, int m3) {
  if (m1 + m2 + m3 != 0 || !is_triangle(l1, l2, l3))
    return 0;
  const int first = MAX(0, MAX(l2 - l3 - m1, l1 - l3 + m2));
  const int last = MIN(l1 + l2 - l3, MIN(l1 - m1, l2 + m2));
  double sum = 0;
  for (int k = first; k <= last; k++) {
    const double denominator = factorial(k) * factorial(l1 + l2 - l3 - k) * factorial(l1 - m1 - k) *
                               factorial(l2 + m2 - k) * factorial(l3 - l2 + m1 + k) *
                               factorial(l3 - l1 - m2 + k);
    sum += alternating(k) / denominator;
  }
  const double triangle = factorial(l1 + l2 - l3) * factorial(l1 - l2 + l3) * factorial(l2 + l3 - l1) /
                          factorial(l1 + l2 + l3 + 1);
  return alternating(l1 - l2 - m3) * sum *
         sqrt(triangle * factorial(l1 + m1) * factorial(l1 - m1) * factorial(l2 + m2) * factorial(l2 - m2) *
              factorial(l3 + m3) * factorial(l3 - m3));
}

/* The weight of the complex harmonic mu = ±m in the real harmonic m. */
static double complex to_real(int m, int mu) {
  if (m == 0)
    return 1;
  const double sign = mu > 0 ? alternating(m) : 1;
  if (m > 0)
    return M_SQRT1_2 * sign;
  return M_SQRT1_2 * (mu > 0 ? -I * sign : I);
}

double coupling(int l1, int l2, int l3, int i1, int i2, int i3) {
  const int m1 = i1 - l1;
  const int m2 = i2 - l2;
  const int m3 = i3 - l3;
  double complex sum = 0;
  for (int mu1 = -l1; mu1 <= l1; mu1++) {
    if (abs(mu1) != abs(m1))
      continue;
    for (int mu2 = MAX(-l2, -l3 - mu1); mu2 <= MIN(l2, l3 - mu1); mu2++) {
      const int mu3 = -mu1 - mu2;
      if (abs(mu2) == abs(m2) && abs(mu3) == abs(m3))
        sum += to_real(m1, mu1) * to_real(m2, mu2) * to_real(m3, mu3) * wigner_3j(l1, l2, l3, mu1, mu2, mu3);
    }
  }
  const double value = (l1 + l2 + l3) % 2 ? cimag(sum) : creal(sum);
  return fabs(value) < NEGLIGIBLE ? 0 : value;
}

/* Scaled so that a product keeps the size of its factors' components. If one of the irreps is a scalar, the
 * coupling is the identity: a plain multiplication, or a dot product. */
double mlip_coupling(int l1, int l2, int l3, int i1, int i2, int i3) {
  const bool has_scalar = l1 == 0 || l2 == 0 || l3 == 0;
  const double sign = has_scalar ? copysign(1, coupling(l1, l2, l3, 0, 0, 0)) : 1;
  const double scale = sqrt(2 * (l3 > 0 ? l3 : l1) + 1);
  /* Rounded, so that equal values are equal in every bit. */
  return round(sign * scale * coupling(l1, l2, l3, i1, i2, i3) / GRAIN) * GRAIN;
}
