/* Writes a launch as a CUDA kernel, with its widths and strides built in. */
#pragma once
#include "schedule.h"

#include <stdio.h>

enum {
  QUAD = 4,         /* channels that one instruction moves */
  WIDEST = 2 * QUAD /* the most that a thread takes */
};

/* How the channels of a formula are dealt out. A slab is what a group of lanes takes at a time. */
typedef struct {
  int width; /* channels of a thread */
  int lanes; /* threads of a group, a power of two */
  int n_slabs;
} channel_split;

/* `widest` is 1, 2, 4 or 8. A formula gets less if that does not divide its channels, or would spill. */
channel_split split_channels(arena *a, const graph *g, const launch *l, const step *s, int widest);
/* Whether some output is the sum over the channels. Its slabs must then run one after another. */
bool has_channel_sums(const op *o);

/* The kernel's body. Its argument is a kernel_args named `args`. */
void write_kernel(FILE *out, arena *a, const plan *p, const launch *l, int widest);
