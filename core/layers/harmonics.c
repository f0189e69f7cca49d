#include "layers/harmonics.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>

static double factorial(int n) {
  double product = 1;
  for (; n > 1; n--)
    product *= n;
  return product;
}

static int alternating(int n) {
  return n % 2 ? -1 : 1;
}

/* Y_l,±m = N_lm Q_lm(z) {Re, Im}(x + iy)^m, where Q_lm is the m-th derivative of the Legendre polynomial. */
void spherical_harmonics(formula *f, const expr unit[3], int l_max, expr *Y) {
  expr re = constant(f, 1), im = constant(f, 0);
  for (int m = 0; m <= l_max; m++) {
    for (int l = m; l <= l_max; l++) {
      double norm = sqrt((m ? 2 : 1) * (2 * l + 1) * factorial(l - m) / factorial(l + m)) / (1 << l);
      double c[L_LIMIT + 1] = {0};
      for (int k = 0; 2 * k <= l - m; k++)
        c[l - m - 2 * k] = norm * alternating(k) * factorial(2 * l - 2 * k) /
                           (factorial(k) * factorial(l - k) * factorial(l - m - 2 * k));
      expr q = polynomial(f, unit[2], c, l - m + 1);
      Y[l * l + l + m] = mul(f, q, re);
      if (m)
        Y[l * l + l - m] = mul(f, q, im);
    }
    expr re_x = mul(f, re, unit[0]), next_re = sub(f, re_x, mul(f, im, unit[1]));
    im = mul_add(f, re, unit[1], mul(f, im, unit[0]));
    re = next_re;
  }
}

/* Racah's formula. */
static double wigner_3j(int l1, int l2, int l3, int m1, int m2, int m3) {
  if (m1 + m2 + m3 != 0 || l3 > l1 + l2 || l3 < abs(l1 - l2))
    return 0;
  double sum = 0;
  for (int k = MAX(0, MAX(l2 - l3 - m1, l1 - l3 + m2)); k <= MIN(l1 + l2 - l3, MIN(l1 - m1, l2 + m2)); k++)
    sum +=
        alternating(k) / (factorial(k) * factorial(l1 + l2 - l3 - k) * factorial(l1 - m1 - k) *
                          factorial(l2 + m2 - k) * factorial(l3 - l2 + m1 + k) * factorial(l3 - l1 - m2 + k));
  double triangle = factorial(l1 + l2 - l3) * factorial(l1 - l2 + l3) * factorial(l2 + l3 - l1) /
                    factorial(l1 + l2 + l3 + 1);
  return alternating(l1 - l2 - m3) * sum *
         sqrt(triangle * factorial(l1 + m1) * factorial(l1 - m1) * factorial(l2 + m2) * factorial(l2 - m2) *
              factorial(l3 + m3) * factorial(l3 - m3));
}

/* The weight of the complex harmonic mu in the real harmonic m. */
static double complex to_real(int m, int mu) {
  if (abs(m) != abs(mu))
    return 0;
  if (m == 0)
    return 1;
  double sign = mu > 0 ? alternating(m) : 1;
  return M_SQRT1_2 * (m > 0 ? sign : mu > 0 ? -I * sign : I);
}

double coupling(int l1, int l2, int l3, int i1, int i2, int i3) {
  double complex sum = 0;
  for (int a = -l1; a <= l1; a++)
    for (int b = MAX(-l2, -l3 - a); b <= MIN(l2, l3 - a) && abs(a) == abs(i1 - l1); b++)
      if (abs(b) == abs(i2 - l2) && abs(a + b) == abs(i3 - l3))
        sum += to_real(i1 - l1, a) * to_real(i2 - l2, b) * to_real(i3 - l3, -a - b) *
               wigner_3j(l1, l2, l3, a, b, -a - b);
  double value = (l1 + l2 + l3) % 2 ? cimag(sum) : creal(sum);
  return fabs(value) < 1e-12 ? 0 : value;
}

double mlip_coupling(int l1, int l2, int l3, int i1, int i2, int i3) {
  double sign = l1 && l2 && l3 ? 1 : copysign(1, coupling(l1, l2, l3, 0, 0, 0));
  /* Rounded, so that equal values are equal in every bit. */
  return round(0x1p46 * sign * sqrt(2 * (l3 ? l3 : l1) + 1) * coupling(l1, l2, l3, i1, i2, i3)) / 0x1p46;
}
