/* Elementary functions from plain vector instructions, to a few units in the last place of `real`. */
#include "cpu/jit/listing.h"

enum {
  WIDE = sizeof(real) == 8,
  MANTISSA = WIDE ? 52 : 23,
  BIAS = WIDE ? 1023 : 127,
  SIGN = 8 * sizeof(real) - 1
};
/* Adding this leaves the nearest integer in the low bits. */
#define ROUNDER ldexp(1.5, MANTISSA)

value number(listing *l, double x) {
  constant_pool *pool = l->pool;
  int copies = pool->bytes / (int)sizeof(real), k = 0;
  while (k < pool->count && pool->values[k * copies] != (real)x)
    k++;
  if (k == pool->count)
    GROW(l->arena, pool->values, ++pool->count * copies);
  for (int lane = 0; lane < copies; lane++)
    pool->values[k * copies + lane] = (real)x;
  const address at = {CONSTANTS, k * pool->bytes, copies == 1, false};
  /* Sharing a recent one lets it stay in a register. */
  for (value v = l->n - 1; v >= MAX(0, l->n - 200); v--)
    if (l->at[v].kind == FETCH && l->at[v].at.operand == CONSTANTS && l->at[v].at.offset == at.offset)
      return v;
  return append(l, (instruction){.kind = FETCH, .in = {-1, -1, -1}, .accumulator = -1, .at = at});
}

static value with(listing *l, vector_op opcode, double a, value b) {
  return emit(l, opcode, number(l, a), b);
}

static value shifted(listing *l, value x, int bits) {
  return append(l, (instruction){.kind = SHIFT, .in = {x, -1, -1}, .accumulator = -1, .bits = bits});
}

static value horner(listing *l, value x, const double *c, int count) {
  value sum = number(l, c[count - 1]);
  for (int k = count - 2; k >= 0; k--)
    sum = with(l, V_ADD, c[k], emit(l, V_MUL, sum, x));
  return sum;
}

static value sign_of(listing *l, value x) {
  return shifted(l, shifted(l, x, -SIGN), SIGN);
}

/* exp(x) = 2^n exp(r) with |r| <= ln 2 / 2, by Taylor's series. ln 2 is split so that n ln 2 is exact. */
static value exponential(listing *l, value x) {
  const double limit = WIDE ? 700 : 80, high = WIDE ? 0x1.62e42feep-1 : 0x1.63p-1;
  x = with(l, V_MIN, limit, with(l, V_MAX, -limit, x));
  value biased = with(l, V_ADD, ROUNDER + BIAS, with(l, V_MUL, M_LOG2E, x));
  value n = emit(l, V_SUB, biased, number(l, ROUNDER + BIAS));
  value r = emit(l, V_SUB, x, with(l, V_MUL, high, n));
  r = emit(l, V_SUB, r, with(l, V_MUL, (double)(M_LN2l - high), n));
  double c[14] = {1};
  for (int k = 1; k < COUNT(c); k++)
    c[k] = c[k - 1] / k;
  value series = horner(l, r, c, WIDE ? 14 : 8);
  return emit(l, V_MUL, series, shifted(l, biased, MANTISSA));
}

/* log(1 + y) = 2 atanh(y / (2 + y)), for -0.3 < y <= 1. */
static value log_of_one_plus(listing *l, value y) {
  value s = emit(l, V_DIV, y, with(l, V_ADD, 2, y));
  double c[17];
  for (int k = 0; k < COUNT(c); k++)
    c[k] = 2.0 / (2 * k + 1);
  return emit(l, V_MUL, horner(l, emit(l, V_MUL, s, s), c, WIDE ? 17 : 7), s);
}

/* log x = n ln 2 + log(x / 2^n), with n the exponent of x √2. */
static value logarithm(listing *l, value x) {
  value biased = with(l, V_XOR, ROUNDER, shifted(l, with(l, V_MUL, M_SQRT2, x), -MANTISSA));
  value n = emit(l, V_SUB, biased, number(l, ROUNDER + BIAS));
  value reduced = emit(l, V_MUL, x, shifted(l, with(l, V_SUB, ROUNDER + BIAS, n), MANTISSA));
  value rest = log_of_one_plus(l, emit(l, V_SUB, reduced, number(l, 1)));
  return emit(l, V_ADD, with(l, V_MUL, M_LN2, n), rest);
}

/* sin πx = (-1)^n sin π(x - n), with n the nearest integer. */
static value sine(listing *l, value x) {
  value rounded = with(l, V_ADD, ROUNDER, x),
        r = emit(l, V_SUB, x, emit(l, V_SUB, rounded, number(l, ROUNDER)));
  double c[11] = {M_PI};
  for (int k = 1; k < COUNT(c); k++)
    c[k] = -c[k - 1] * M_PI * M_PI / (2 * k * (2 * k + 1));
  value series = emit(l, V_MUL, horner(l, emit(l, V_MUL, r, r), c, WIDE ? 11 : 7), r);
  return emit(l, V_XOR, series, shifted(l, rounded, SIGN));
}

/* erf x = 1 - exp(-x²) P(u) for x >= 0, with u = (2 - x) / (2 + x). P interpolates at Chebyshev's nodes of
 * -0.5 <= u <= 1, which reach to x = 6, where the exponential leaves nothing. */
static value error_function(listing *l, value x) {
  enum { N = WIDE ? 20 : 9 };
  long double u[N], newton[N], monomial[N] = {0};
  for (int k = 0; k < N; k++) {
    u[k] = 0.25L + 0.75L * cosl(M_PIl * (k + 0.5L) / N);
    long double at = 2 * (1 - u[k]) / (1 + u[k]);
    newton[k] = erfcl(at) * expl(at * at);
    for (int j = 0; j < k; j++)
      newton[k] = (newton[k] - newton[j]) / (u[k] - u[j]);
  }
  for (int k = N - 1; k >= 0; k--)
    for (int j = N - 1; j >= 0; j--)
      monomial[j] = (j ? monomial[j - 1] : newton[k]) - u[k] * monomial[j];
  double c[N] = {0};
  for (int k = 0; k < N; k++)
    c[k] = (double)monomial[k];

  value sign = sign_of(l, x), size = with(l, V_MIN, 6, emit(l, V_XOR, x, sign));
  value decay = exponential(l, emit(l, V_MUL, with(l, V_SUB, 0, size), size));
  value below = with(l, V_ADD, 2, size), ratio = emit(l, V_DIV, with(l, V_SUB, 2, size), below);
  return emit(l, V_XOR, with(l, V_SUB, 1, emit(l, V_MUL, horner(l, ratio, c, N), decay)), sign);
}

static value softplus(listing *l, value x) {
  value rest = log_of_one_plus(l, exponential(l, emit(l, V_MIN, with(l, V_SUB, 0, x), x)));
  return emit(l, V_ADD, with(l, V_MAX, 0, x), rest);
}

value emit_function(listing *l, term_kind function, value x) {
  switch (function) {
  case TERM_INVERSE:
    return with(l, V_DIV, 1, x);
  case TERM_SQRT:
    return emit(l, V_SQRT, x, -1);
  case TERM_EXP:
    return exponential(l, x);
  case TERM_LOG:
    return logarithm(l, x);
  case TERM_SINE:
    return sine(l, x);
  case TERM_ERF:
    return error_function(l, x);
  case TERM_SIGMOID:
    return with(l, V_DIV, 1, with(l, V_ADD, 1, exponential(l, with(l, V_SUB, 0, x))));
  case TERM_SOFTPLUS:
    return softplus(l, x);
  case TERM_RAMP:
    return emit(l, V_MAX, x, number(l, 0));
  case TERM_STEP: /* the least normal number becomes 2 */
    return with(l, V_MIN, 1, with(l, V_MUL, ldexp(1, BIAS), emit_function(l, TERM_RAMP, x)));
  default:
    return emit(l, V_SUB, x,
                append(l, (instruction){.kind = TRUNCATE, .in = {x, -1, -1}, .accumulator = -1}));
  }
}
