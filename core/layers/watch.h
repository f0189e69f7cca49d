/* Marks the atoms that have a neighbour which the potential may not know how to treat. */
#pragma once
#include "layers/layers.h"

/* The components of ROLE_OVERLAP. */
enum {
  OVERLAP_DEPTH,     /* Σ how much closer its neighbours are than their limits */
  OVERLAP_STRANGERS, /* how many are of an element that it never met in training */
  OVERLAP_WIDTH
};

/* Both by ordered pair of elements. */
typedef struct pair_limits {
  const double *shortest; /* the least distance that can be trusted */
  const double *seen;     /* 0 if they were never neighbours in training; or NULL */
  bool is_from_data;      /* else `shortest` is from covalent radii */
} pair_limits;

/* For a potential whose training data is not known: a fraction of the sum of two covalent radii. */
const double *shortest_by_radii(graph *g, const int *atomic_numbers);
/* Adds ROLE_OVERLAP, and sets g->limits. */
void watch_distances(graph *g, pair_limits limits);
