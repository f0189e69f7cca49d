/* What a frame's geometry says of its bonds. */
#pragma once
#include "data/reader.h"

typedef struct {
  double
      fraction; /* of the atoms that can bond, those that have a neighbour within a bond's length; or NaN */
  double push;  /* the correlation of the forces with the nuclear repulsion; NaN without forces */
} bonds;

/* With all lengths multiplied by `scale`. */
bonds bonds_of(const frame *f, double scale);
