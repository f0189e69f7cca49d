/* The processes that train together. MPI is only started under a launcher. All calls are collective. */
#pragma once
#include "base/program.h"

extern struct ranks {
  int rank, count;
  int local_rank;   /* on this node */
  bool is_launched; /* by mpirun or the like */
  int threads;      /* its part of the cores, if other ranks may use the same ones; otherwise 0 */
} ranks;

/* From here on only rank 0 prints, and a rank that dies takes the others with it. */
void ranks_start(void);
void ranks_finish(void);

void ranks_sum(double *values, size_t count);
void ranks_min(double *values, size_t count);
void ranks_max(double *values, size_t count);
#define SUM_OVER_RANKS(doubles) ranks_sum((double *)&(doubles), sizeof(doubles) / (sizeof(double)))
void ranks_wait(void);

/* Of `count` items, rank r has those from slice_start(count, r) to slice_start(count, r + 1). */
long slice_start(long count, int rank);
void ranks_gather_slices(void *items, long count, size_t size);

/* Casts a vote, and returns the bitwise or of the votes of the call before, so that no rank waits. */
int ranks_vote(int bits);

/* Gives the optimiser the callbacks through which it exchanges gradients and weights. */
void ranks_connect(mlip_optimiser *optimiser);
