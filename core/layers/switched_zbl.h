/* Screened nuclear repulsion as NEP has it (Liu et al. 2023, Phys. Rev. B 108, 054312):
 *
 *   V(r) = Z₁Z₂e²/r Σ_k c_k exp(-d_k r/a) × switch(r),  a = 0.46848 Å / (Z₁^0.23 + Z₂^0.23),
 *
 * where the switch falls from 1 to 0 as half a wave of a cosine. */
#pragma once
#include "layers/layers.h"
#include "layers/zbl.h"

/* Each list has a number for each ordered pair of elements. */
typedef struct {
  const double *inner, *outer;        /* the distances between which the switch falls */
  const double *terms[2 * ZBL_TERMS]; /* the four c, then the four d; NULL for the one in zbl_terms */
} switched_zbl;

/* Adds it to the energy. A pair whose outer distance is 0 is left out. */
void switched_repulsion(graph *g, const int *atomic_numbers, const switched_zbl *zbl);
