/* Builds formulas, simplifying as it goes, and cuts and differentiates them. */
#include "graph/formula.h"

#include <math.h>
#include <string.h>

double term_value(term_kind kind, double a, double b) {
  switch (kind) {
  case TERM_ADD:
    return a + b;
  case TERM_SUB:
    return a - b;
  case TERM_MUL:
    return a * b;
  case TERM_INVERSE:
    return 1 / a;
  case TERM_SQRT:
    return sqrt(a);
  case TERM_EXP:
    return exp(a);
  case TERM_LOG:
    return log(a);
  case TERM_SINE:
    return sin(M_PI * a);
  case TERM_ERF:
    return erf(a);
  case TERM_SIGMOID:
    return 1 / (1 + exp(-a));
  case TERM_SOFTPLUS:
    return MAX(a, 0) + log1p(exp(-fabs(a)));
  case TERM_RAMP:
    return a > 0 ? a : 0;
  case TERM_STEP:
    return a > 0;
  case TERM_FRACTION:
    return a - trunc(a);
  case TERM_CONSTANT:
  case TERM_LOAD:
    break;
  }
  abort();
}

formula *formula_new(arena *a) {
  formula *f = NEW(a, formula, 1);
  f->arena = a;
  return f;
}

/* The multipliers are arbitrary odd numbers, which mix each field into the high bits. */
static int *bucket_of(const formula *f, const term *t) {
  uint64_t bits;
  memcpy(&bits, &t->value, sizeof bits);
  uint64_t hash = ((t->kind * 0x100000001b3 + t->a) * 0x9e3779b97f4a7c15 + t->b) * 0xbf58476d1ce4e5b9;
  hash += (bits ^ bits >> 29) * 0x94d049bb133111eb;
  return &f->buckets[(hash >> 32) & (f->n_buckets - 1)];
}

static void link_term(formula *f, expr k) {
  int *bucket = bucket_of(f, &f->terms[k]);
  f->terms[k].chain = *bucket;
  *bucket = k + 1;
}

static void double_buckets(formula *f) {
  enum { FEWEST_BUCKETS = 8 };
  f->n_buckets = MAX(FEWEST_BUCKETS, 2 * f->n_buckets);
  RESERVE(f->arena, f->buckets, f->n_buckets);
  memset(f->buckets, 0, f->n_buckets * sizeof *f->buckets);
  for (expr k = 0; k < f->n_terms; k++)
    link_term(f, k);
}

/* Finds this term, or else appends it. */
static expr intern(formula *f, term_kind kind, int a, int b, double value) {
  if (f->n_terms == f->n_buckets)
    double_buckets(f);
  const term wanted = {.kind = kind, .a = a, .b = b, .value = value};
  for (int k = *bucket_of(f, &wanted); k; k = f->terms[k - 1].chain) {
    const term *t = &f->terms[k - 1];
    if (t->kind == kind && t->a == a && t->b == b && t->value == value)
      return k - 1;
  }
  GROW(f->arena, f->terms, f->n_terms + 1);
  f->terms[f->n_terms] = wanted;
  link_term(f, f->n_terms);
  return f->n_terms++;
}

static bool is_constant(const formula *f, expr x) {
  return f->terms[x].kind == TERM_CONSTANT;
}
static bool equals(const formula *f, expr x, double value) {
  return is_constant(f, x) && f->terms[x].value == value;
}

expr constant(formula *f, double value) {
  return intern(f, TERM_CONSTANT, 0, 0, value);
}
expr load(formula *f, int slot, int component) {
  return intern(f, TERM_LOAD, slot, component, 0);
}

expr apply(formula *f, term_kind function, expr a) {
  return is_constant(f, a) ? constant(f, term_value(function, f->terms[a].value, 0))
                           : intern(f, function, a, 0, 0);
}

expr add(formula *f, expr a, expr b) {
  if (equals(f, a, 0))
    return b;
  if (equals(f, b, 0))
    return a;
  return intern(f, TERM_ADD, MIN(a, b), MAX(a, b), 0);
}

expr sub(formula *f, expr a, expr b) {
  return equals(f, b, 0) ? a : intern(f, TERM_SUB, a, b, 0);
}

expr mul(formula *f, expr a, expr b) {
  if (is_constant(f, a) && is_constant(f, b))
    return constant(f, f->terms[a].value * f->terms[b].value);
  if (equals(f, a, 0) || equals(f, b, 1))
    return a;
  if (equals(f, b, 0) || equals(f, a, 1))
    return b;
  return intern(f, TERM_MUL, MIN(a, b), MAX(a, b), 0);
}

expr polynomial(formula *f, expr x, const double *c, int count) {
  expr sum = constant(f, 0);
  for (int k = count - 1; k >= 0; k--)
    sum = mul_add(f, sum, x, constant(f, c[k]));
  return sum;
}

expr copy_term(formula *f, term t, const expr *copies) {
  if (term_arity(t.kind) > 0)
    t.a = copies[t.a];
  if (term_arity(t.kind) > 1)
    t.b = copies[t.b];
  return intern(f, t.kind, t.a, t.b, t.value);
}

void store(formula *f, int slot, int component, expr value) {
  GROW(f->arena, f->results, f->n_results + 1);
  f->results[f->n_results++] = (result){.slot = slot, .component = component, .value = value};
}

/* Extends `used` to all that the marked terms use, and returns how many are then marked. */
static int mark_operands(const formula *f, bool *used) {
  int count = 0;
  for (int k = f->n_terms - 1; k >= 0; k--) {
    if (!used[k])
      continue;
    const term *t = &f->terms[k];
    if (term_arity(t->kind) > 0)
      used[t->a] = true;
    if (term_arity(t->kind) > 1)
      used[t->b] = true;
    count++;
  }
  return count;
}

int formula_mark(const formula *f, int first, int end, bool *used) {
  memset(used, 0, f->n_terms * sizeof *used);
  for (int r = first; r < end; r++)
    used[f->results[r].value] = true;
  return mark_operands(f, used);
}

/* The slot's number once those outside the set are dropped. */
static int rank_in(slot_set set, int slot) {
  return __builtin_popcount(set & first_slots(slot));
}

formula *formula_restrict(arena *a, const formula *f, slot_set outputs, slot_set *inputs) {
  bool *used = NEW(a, bool, f->n_terms);
  for (int r = 0; r < f->n_results; r++)
    if (has_slot(outputs, f->results[r].slot))
      used[f->results[r].value] = true;
  mark_operands(f, used);
  *inputs = 0;
  for (int k = 0; k < f->n_terms; k++)
    if (used[k] && f->terms[k].kind == TERM_LOAD)
      *inputs |= slot_bit(f->terms[k].a);

  formula *part = formula_new(a);
  expr *copy = NEW(a, expr, f->n_terms);
  for (int k = 0; k < f->n_terms; k++) {
    if (!used[k])
      continue;
    term t = f->terms[k];
    if (t.kind == TERM_LOAD)
      t.a = rank_in(*inputs, t.a);
    copy[k] = copy_term(part, t, copy);
  }
  for (const result *r = f->results; r < f->results + f->n_results; r++)
    if (has_slot(outputs, r->slot))
      store(part, rank_in(outputs, r->slot), r->component, copy[r->value]);
  return part;
}

/* Differentiates f into `out`, from its last term to its first. */
typedef struct {
  const formula *f;
  formula *out;
  expr *copy, *adjoint; /* by term of f; -1 while absent */
  bool *varies;         /* depends on a wanted input */
} reversal;

/* The value of a term of f. Copying it only when first needed keeps few values alive in a kernel. */
static expr primal(reversal *r, expr k) {
  if (r->copy[k] < 0) {
    term t = r->f->terms[k];
    if (term_arity(t.kind) > 0)
      t.a = primal(r, t.a);
    if (term_arity(t.kind) > 1)
      t.b = primal(r, t.b);
    r->copy[k] = intern(r->out, t.kind, t.a, t.b, t.value);
  }
  return r->copy[k];
}

static void accumulate(reversal *r, expr k, expr amount) {
  r->adjoint[k] = r->adjoint[k] < 0 ? amount : add(r->out, r->adjoint[k], amount);
}

static void deduct(reversal *r, expr k, expr amount) {
  const expr so_far = r->adjoint[k] < 0 ? constant(r->out, 0) : r->adjoint[k];
  r->adjoint[k] = sub(r->out, so_far, amount);
}

/* dy/dx, where term k is the function y(x). */
static expr derivative(reversal *r, expr k) {
  formula *d = r->out;
  const expr x = primal(r, r->f->terms[k].a);
  const expr y = primal(r, k);
  switch (r->f->terms[k].kind) {
  case TERM_LOG:
    return apply(d, TERM_INVERSE, x);
  case TERM_SINE:
    return times(d, M_PI, apply(d, TERM_SINE, add(d, x, constant(d, 0.5))));
  case TERM_ERF:
    return times(d, M_2_SQRTPI, apply(d, TERM_EXP, times(d, -1, mul(d, x, x))));
  case TERM_SOFTPLUS:
    return apply(d, TERM_SIGMOID, x);
  case TERM_INVERSE:
    return times(d, -1, mul(d, y, y));
  case TERM_SQRT:
    return times(d, 0.5, apply(d, TERM_INVERSE, y));
  case TERM_EXP:
    return y;
  case TERM_SIGMOID:
    return sub(d, y, mul(d, y, y));
  case TERM_RAMP:
    return apply(d, TERM_STEP, y);
  case TERM_FRACTION:
    return constant(d, 1);
  case TERM_STEP:
    return constant(d, 0);
  case TERM_CONSTANT:
  case TERM_LOAD:
  case TERM_ADD:
  case TERM_SUB:
  case TERM_MUL:
    break;
  }
  abort();
}

static void pass_back_product(reversal *r, const term *t, expr adjoint) {
  formula *d = r->out;
  if (t->a == t->b) {
    const expr twice = add(d, adjoint, adjoint);
    accumulate(r, t->a, mul(d, twice, primal(r, t->a)));
    return;
  }
  if (r->varies[t->a])
    accumulate(r, t->a, mul(d, adjoint, primal(r, t->b)));
  if (r->varies[t->b])
    accumulate(r, t->b, mul(d, adjoint, primal(r, t->a)));
}

/* The chain rule: adds what the adjoint of term k gives to those of the terms that it uses. */
static void pass_back(reversal *r, expr k) {
  const term *t = &r->f->terms[k];
  const expr adjoint = r->adjoint[k];
  switch (t->kind) {
  case TERM_CONSTANT:
  case TERM_LOAD:
    break;
  case TERM_ADD:
    if (r->varies[t->a])
      accumulate(r, t->a, adjoint);
    if (r->varies[t->b])
      accumulate(r, t->b, adjoint);
    break;
  case TERM_SUB:
    if (r->varies[t->a])
      accumulate(r, t->a, adjoint);
    if (r->varies[t->b])
      deduct(r, t->b, adjoint);
    break;
  case TERM_MUL:
    pass_back_product(r, t, adjoint);
    break;
  case ANY_FUNCTION:
    accumulate(r, t->a, mul(r->out, adjoint, derivative(r, k)));
    break;
  }
}

static bool term_varies(const reversal *r, const term *t, slot_set wanted) {
  if (t->kind == TERM_LOAD)
    return has_slot(wanted, t->a);
  const int arity = term_arity(t->kind);
  return (arity > 0 && r->varies[t->a]) || (arity > 1 && r->varies[t->b]);
}

formula *formula_adjoint(arena *a, const formula *f, int n_inputs, slot_set seeded, slot_set wanted) {
  const int n = f->n_terms;
  reversal r = {.f = f,
                .out = formula_new(a),
                .copy = NEW(a, expr, n),
                .adjoint = NEW(a, expr, n),
                .varies = NEW(a, bool, n)};
  for (int k = 0; k < n; k++) {
    r.copy[k] = -1;
    r.adjoint[k] = -1;
    r.varies[k] = term_varies(&r, &f->terms[k], wanted);
  }
  for (const result *y = f->results; y < f->results + f->n_results; y++)
    if (has_slot(seeded, y->slot))
      accumulate(&r, y->value, load(r.out, n_inputs + y->slot, y->component));
  for (int k = n - 1; k >= 0; k--)
    if (r.varies[k] && r.adjoint[k] >= 0)
      pass_back(&r, k);
  for (int k = 0; k < n; k++)
    if (r.varies[k] && r.adjoint[k] >= 0 && f->terms[k].kind == TERM_LOAD)
      store(r.out, f->terms[k].a, f->terms[k].b, r.adjoint[k]);
  return r.out;
}
