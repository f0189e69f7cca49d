/* Writes a formula's terms as CUDA, for a thread that takes a few adjacent channels of one row.
 *
 * p<k> points at the thread's first value of operand k. A term that is the same in all channels is
 * computed once. Where only a term's sum over the channels is wanted, the sum is taken as early as it can be:
 * Σ (x + y) = Σ x + Σ y, and Σ u x = u Σ x if u is the same in all of them. */
#pragma once
#include "backend/layout.h"

#include <stdio.h>

/* A term's place in a running sum, whose channels are called <sum>_0, <sum>_1 and so on. */
typedef struct {
  const char *sum;
  bool is_negative;
} summand;

typedef struct {
  FILE *out;
  arena *arena;
  const kernel_layout *layout;
  int width;                             /* the thread's channels */
  const char *readers[2 * MAX_OPERANDS]; /* by input: the function that loads from it */
  /* By term: */
  bool *varies;  /* from channel to channel */
  bool *is_used; /* as it is, and so in each channel if it varies */
  bool *is_summed;
  summand *feeds;
  bool *is_written;
} arithmetic;

/* For the results [first, end). The caller sets `out` and `readers`. */
arithmetic arithmetic_new(arena *a, const kernel_layout *layout, int width, int first, int end);
/* About how many registers the terms need at once. */
int count_live_values(const arithmetic *w);

/* Has the summands of a term go to a running sum one by one, so that each takes one multiply-add. If the term
 * is also needed whole, its entry of `feeds` stays empty, and the caller adds it. */
void feed_running_sum(const arithmetic *w, expr k, summand into);
void add_to_running_sum(const arithmetic *w, expr k, summand into);

/* Defines a term, if a result needs it. Terms must come in rising order. */
void write_term(const arithmetic *w, expr k);
/* These return expressions, after defining what those still lack. */
const char *value_of(const arithmetic *w, expr k, int channel);
const char *sum_of(const arithmetic *w, expr k);
