/* Ranks of a domain decomposition, each of which is a thread. */
#pragma once
#include "support.h"

enum { MOST_RANKS = 7 };

/* The ranks get no ghosts, so only lattice sums join their atoms. Rank 1 gets no atoms, and the others get
 * them in layers, or else at random. */
void evaluate_on_ranks(const mlip_potential *p, double reach, sample *s, int n_ranks, bool in_layers);
