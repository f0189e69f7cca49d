/* Deals a batch out to the ranks, so that they have about equal work and make the same number of passes. */
#pragma once
#include "prepare/dataset.h"

/* Start it zeroed but for the first two, and reuse it. */
typedef struct {
  double edges_per_atom; /* that cost as much as an atom does */
  long pass_atoms;       /* about the most that memory allows at once */
  int n_passes;
  frame_set own; /* this rank's part of the batch */
  const entry **sorted;
  struct hand *hands;
} dealer;

/* Takes frames from the start of `order` up to `atoms`, and at least one. Returns how many. */
long deal(dealer *d, const entry *const *order, long count, long atoms);
void load_pass(const dealer *d, int pass, const dataset *data, batch *b);
