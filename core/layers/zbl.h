/* The universal potential of Ziegler, Biersack and Littmark:
 *   V(r) = Z₁Z₂e²/r Σ_k c_k exp(-d_k r/a),  a = 0.46850 Å / (Z₁^0.23 + Z₂^0.23). */
#pragma once
#include <math.h>

#define COULOMB 14.399645 /* e²/4πε₀ in eV Å */

/* The four c, then the four d. */
static const double zbl_terms[] = {0.18175, 0.50986, 0.28022, 0.02817, 3.19980, 0.94229, 0.40290, 0.20162};

/* An atom's part of 1 / a. */
static inline double zbl_screening(int atomic_number) {
  return pow(atomic_number, 0.23) / 0.46850;
}

/* -V′(r) */
static inline double zbl_force(int first, int second, double r) {
  double force = 0;
  for (int k = 0; k < 4; k++) {
    const double rate = zbl_terms[4 + k] * (zbl_screening(first) + zbl_screening(second));
    force += COULOMB * first * second / r * zbl_terms[k] * exp(-rate * r) * (1 / r + rate);
  }
  return force;
}
