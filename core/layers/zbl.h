/* The universal potential of Ziegler, Biersack and Littmark:
 *   V(r) = Z₁Z₂e²/r Σ_k c_k exp(-d_k r/a),  a = 0.46850 Å / (Z₁^0.23 + Z₂^0.23). */
#pragma once
#include <math.h>

#define COULOMB 14.399645 /* e²/4πε₀ in eV Å */

/* The four c, then the four d. */
enum { ZBL_TERMS = 4 };
static const double zbl_terms[2 * ZBL_TERMS] = {0.18175, 0.50986, 0.28022, 0.02817,
                                                3.19980, 0.94229, 0.40290, 0.20162};

/* An atom's part of 1 / a. */
static inline double zbl_screening(int atomic_number) {
  return pow(atomic_number, 0.23) / 0.46850;
}

typedef struct {
  double energy, force; /* V(r) and -V′(r) */
} zbl_value;

/* `charges` is Z₁Z₂, and `screening` is 1 / a. */
static inline zbl_value zbl_at(double charges, double screening, double r) {
  zbl_value sum = {0};
  for (int k = 0; k < ZBL_TERMS; k++) {
    const double rate = zbl_terms[ZBL_TERMS + k] * screening;
    const double energy = COULOMB * charges / r * zbl_terms[k] * exp(-rate * r);
    sum.energy += energy;
    sum.force += energy * (1 / r + rate);
  }
  return sum;
}

/* Between two atomic numbers. */
static inline double zbl_force(int first, int second, double r) {
  return zbl_at(first * second, zbl_screening(first) + zbl_screening(second), r).force;
}
