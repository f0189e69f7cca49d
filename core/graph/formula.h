/* A formula is straight-line arithmetic on one row and one channel: it loads components of its inputs and
 * stores components of its outputs. Its derivative is another formula. */
#pragma once
#include "base/arena.h"

#include <stdint.h>
#include <stdlib.h>

enum { MAX_OPERANDS = 24 };

typedef int expr;          /* index of a term */
typedef uint32_t slot_set; /* a bit for each input, or each output; a slot is a place among them */

static inline slot_set slot_bit(int slot) {
  return (slot_set)1 << slot;
}
static inline slot_set first_slots(int count) {
  return slot_bit(count) - 1;
}
static inline bool has_slot(slot_set set, int slot) {
  return set & slot_bit(slot);
}

typedef enum {
  TERM_CONSTANT,
  TERM_LOAD, /* a: input slot, b: component */
  TERM_ADD,
  TERM_SUB,
  TERM_MUL,
  /* Functions of a. */
  TERM_INVERSE,
  TERM_SQRT,
  TERM_EXP,
  TERM_LOG,
  TERM_SINE, /* sin πa */
  TERM_ERF,
  TERM_SIGMOID,
  TERM_SOFTPLUS, /* log(1 + exp a) */
  TERM_RAMP,     /* max(a, 0) */
  TERM_STEP,     /* a > 0 */
  TERM_FRACTION  /* a - trunc(a) */
} term_kind;

/* For `case ANY_FUNCTION:`, in a switch that treats all functions of one term alike. */
// clang-format off
#define ANY_FUNCTION \
  TERM_INVERSE: case TERM_SQRT: case TERM_EXP: case TERM_LOG: case TERM_SINE: case TERM_ERF: \
  case TERM_SIGMOID: case TERM_SOFTPLUS: case TERM_RAMP: case TERM_STEP: case TERM_FRACTION
// clang-format on

typedef struct {
  term_kind kind;
  int a, b;     /* the terms that it uses */
  int chain;    /* 1 + the previous term in its bucket, or 0 */
  double value; /* of TERM_CONSTANT */
} term;

typedef struct {
  int slot, component;
  expr value;
} result;

/* Terms come after those they use, in the order that kernels evaluate them. Equal terms are shared. */
typedef struct {
  arena *arena;
  term *terms;
  result *results;
  int n_terms, n_results;
  int *buckets, n_buckets; /* a hash table of the terms: 1 + the last term in each bucket, or 0 */
} formula;

/* How many other terms it uses. */
static inline int term_arity(term_kind kind) {
  switch (kind) {
  case TERM_CONSTANT:
  case TERM_LOAD:
    return 0;
  case ANY_FUNCTION:
    return 1;
  case TERM_ADD:
  case TERM_SUB:
  case TERM_MUL:
    return 2;
  }
  abort();
}

double term_value(term_kind kind, double a, double b); /* of arithmetic or a function */

formula *formula_new(arena *a);
expr constant(formula *f, double value);
expr load(formula *f, int slot, int component);
expr add(formula *f, expr a, expr b);
expr sub(formula *f, expr a, expr b);
expr mul(formula *f, expr a, expr b);
expr apply(formula *f, term_kind function, expr a);
expr copy_term(formula *f, term t, const expr *copies); /* of another formula, given those of its operands */
void store(formula *f, int slot, int component, expr value); /* once per component */

static inline expr times(formula *f, double factor, expr a) {
  return mul(f, constant(f, factor), a);
}
static inline expr mul_add(formula *f, expr a, expr b, expr sum) {
  return add(f, sum, mul(f, a, b));
}
/* Σ_k c[k] x^k */
expr polynomial(formula *f, expr x, const double *c, int count);

/* Sets used[t] for the terms that results [first, end) depend on, and returns how many there are. */
int formula_mark(const formula *f, int first, int end, bool *used);

/* The transposed Jacobian. Its inputs are the n_inputs of f, then the adjoints of f's outputs, of which
 * only the `seeded` are read. Its output k is the adjoint of f's input k, for each k in `wanted`. */
formula *formula_adjoint(arena *a, const formula *f, int n_inputs, slot_set seeded, slot_set wanted);

/* The part of f that computes `outputs`, with slots renumbered in order. Tells which inputs remain. */
formula *formula_restrict(arena *a, const formula *f, slot_set outputs, slot_set *inputs);
