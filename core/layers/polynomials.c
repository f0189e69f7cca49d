#include "base/random.h"
#include "layers/equivariant.h"

#include <stdlib.h>

/* Σ coupling[a][b][c] x[l1][a] x[l2][b] x[l3][c] for l1 <= l2 <= l3, with each monomial taken once. */
static expr triple_product(formula *f, int l1, int l2, int l3) {
  expr total = constant(f, 0);
  for (int a = 0; a <= 2 * l1; a++) {
    expr inner = constant(f, 0);
    for (int b = l2 == l1 ? a : 0; b <= 2 * l2; b++)
      for (int c = l3 == l2 ? b : 0; c <= 2 * l3; c++) {
        int ab = l1 == l2 && a != b, bc = l2 == l3 && b != c;
        int orderings = l1 == l3 ? (ab && bc ? 6 : ab || bc ? 3 : 1) : 1 + ab + bc;
        double weight = orderings * coupling(l1, l2, l3, a, b, c);
        if (weight == 0)
          continue;
        expr second = load(f, 0, l2 * l2 + b), pair = mul(f, second, load(f, 0, l3 * l3 + c));
        inner = add(f, inner, times(f, weight, pair));
      }
    total = mul_add(f, inner, load(f, 0, l1 * l1 + a), total);
  }
  return total;
}

/* The square of the factor by which a vector levels off: 1 / (1 + |x|² / bound²). */
static expr damping(formula *f, expr square, double bound) {
  return apply(f, TERM_INVERSE, plus(f, 1, times(f, 1 / (bound * bound), square)));
}

view invariants(graph *g, view x, int l_max, double bound) {
  formula *f = formula_new(g->arena);
  expr scalar = load(f, 0, 0), squares[L_LIMIT + 1], total = constant(f, 0);
  for (int l = 0; l <= l_max; l++) {
    squares[l] = constant(f, 0);
    for (int m = l * l; m < (l + 1) * (l + 1); m++)
      squares[l] = mul_add(f, load(f, 0, m), load(f, 0, m), squares[l]);
    total = add(f, total, squares[l]);
  }
  const expr second = damping(f, total, bound), first = apply(f, TERM_SQRT, second),
             third = mul(f, first, second);
  store(f, 0, 0, scalar = mul(f, first, scalar));
  for (int l = 0; l <= l_max; l++) {
    const expr square = mul(f, second, squares[l]);
    store(f, 0, f->n_results, square);
    store(f, 0, f->n_results, mul(f, square, times(f, 1 / sqrt(2 * l + 1), scalar)));
  }
  for (int l1 = 1; l1 <= l_max; l1++)
    for (int l2 = l1; l2 <= l_max; l2++)
      for (int l3 = l2; l3 <= MIN(l_max, l1 + l2); l3++)
        if ((l1 + l2 + l3) % 2 == 0)
          store(f, 0, f->n_results, mul(f, third, triple_product(f, l1, l2, l3)));
  view y = graph_like(g, x, f->n_results, x.channels);
  graph_formula(g, f, VIEWS(x), VIEWS(y));
  return y;
}

/* ---- MACE's symmetric contraction ---- */

enum { MAX_PAIR = 2 * L_LIMIT, MAX_DIM = 2 * MAX_PAIR + 1 };

/* sum + Σ coupling[a][b][m] x[a] y[b]. Terms whose coefficients have one size share a multiplication. */
static expr add_contracted(formula *f, int l1, int l2, int l3, int m, const expr *x, const expr *y,
                           expr sum) {
  double c[MAX_DIM][MAX_DIM];
  for (int a = 0; a <= 2 * l1; a++)
    for (int b = 0; b <= 2 * l2; b++)
      c[a][b] = x == y && b < a ? 0 : mlip_coupling(l1, l2, l3, a, b, m) * (x == y && b > a ? 2 : 1);
  for (int first = 0; first < (2 * l1 + 1) * (2 * l2 + 1); first++) {
    const double size = c[first / (2 * l2 + 1)][first % (2 * l2 + 1)];
    expr group = constant(f, 0);
    for (int a = 0; a <= 2 * l1 && size != 0; a++)
      for (int b = 0; b <= 2 * l2; b++) {
        if (fabs(fabs(c[a][b] / size) - 1) > 1e-9)
          continue;
        group = (c[a][b] / size > 0 ? add : sub)(f, group, mul(f, x[a], y[b]));
        c[a][b] = 0;
      }
    sum = add(f, sum, times(f, size, group));
  }
  return sum;
}

static bool shares_last_step(monomial a, monomial b) {
  return a.L == b.L && a.pair == b.pair && a.l3 == b.l3;
}

/* Adds the weighted monomials to out[L² + m]. Those that end alike are summed before that last step. */
static void contract(formula *f, const expr *x, const monomial *list, int count, const expr *weights,
                     expr *out) {
  for (int first = 0, end; first < count; first = end) {
    const monomial last = list[first];
    expr pairs[MAX_DIM];
    for (int m = 0; m <= 2 * last.pair; m++)
      pairs[m] = constant(f, 0);
    for (end = first; end < count && shares_last_step(list[end], last); end++) {
      const int l1 = list[end].l1, l2 = list[end].l2;
      for (int m = 0; m <= 2 * last.pair; m++) {
        expr pair = l2 < 0
                        ? x[l1 * l1 + m]
                        : add_contracted(f, l1, l2, last.pair, m, x + l1 * l1, x + l2 * l2, constant(f, 0));
        pairs[m] = mul_add(f, weights[end], pair, pairs[m]);
      }
    }
    for (int m = 0; m <= 2 * last.L; m++) {
      expr *sum = &out[last.L * last.L + m];
      *sum = last.l3 < 0
                 ? add(f, *sum, pairs[m])
                 : add_contracted(f, last.pair, last.l3, last.L, m, pairs, x + last.l3 * last.l3, *sum);
    }
  }
}

enum { PROBES = 32 };

/* Whether a monomial's values at random points are independent of `found`, to which they are then added. */
static bool extends_basis(arena *a, monomial candidate, double (*found)[PROBES], int count) {
  formula *f = formula_new(a);
  expr x[MAX_HARMONICS], out[MAX_HARMONICS];
  for (int k = 0; k < MAX_HARMONICS; k++)
    x[k] = load(f, 0, k), out[k] = constant(f, 0);
  contract(f, x, &candidate, 1, (expr[]){constant(f, 1)}, out);
  double *terms = NEW(a, double, f->n_terms), *values = found[count], norm = 0;
  uint64_t seed = 1;
  for (int probe = 0; probe < PROBES; probe++) {
    for (const term *t = f->terms; t < f->terms + f->n_terms; t++)
      terms[t - f->terms] = t->kind == TERM_LOAD       ? random_normal(&seed)
                            : t->kind == TERM_CONSTANT ? t->value
                                                       : term_value(t->kind, terms[t->a], terms[t->b]);
    values[probe] = terms[out[candidate.L * candidate.L]];
  }
  for (int k = 0; k < count; k++) {
    double overlap = 0;
    for (int probe = 0; probe < PROBES; probe++)
      overlap += values[probe] * found[k][probe];
    for (int probe = 0; probe < PROBES; probe++)
      values[probe] -= overlap * found[k][probe];
  }
  for (int probe = 0; probe < PROBES; probe++)
    norm = hypot(norm, values[probe]);
  for (int probe = 0; probe < PROBES; probe++)
    values[probe] /= norm;
  return norm > 1e-6;
}

/* Monomials that share pairs, and then their last step, come together. */
static int by_steps(const void *first, const void *second) {
  const monomial *a = first, *b = second;
  const int keys[] = {a->pair - b->pair, a->l3 - b->l3, a->L - b->L, a->l1 - b->l1, a->l2 - b->l2};
  for (int k = 0; k < COUNT(keys); k++)
    if (keys[k])
      return keys[k];
  return 0;
}

static bool is_triangle(int a, int b, int c) {
  return abs(a - b) <= c && c <= a + b;
}

/* The two highest l are coupled first, which keeps the pair's l, and so the work, low. */
int list_monomials(arena *a, int l_max, int L_max, int order, monomial *list) {
  arena *work = arena_temporary(a);
  int count = 0;
  for (int L = 0; L <= L_max; L++) {
    list[count++] = (monomial){L, L, -1, L, -1};
    for (int l1 = 0; l1 <= l_max && order > 1; l1++)
      for (int l2 = l1; l2 <= l_max; l2++) {
        if (is_triangle(l1, l2, L) && (l1 + l2 + L) % 2 == 0)
          list[count++] = (monomial){L, l1, l2, L, -1};
        for (int l3 = (l1 + l2 + L) % 2; l3 <= l1 && order > 2; l3 += 2) {
          double found[MAX_PAIR + 1][PROBES];
          for (int pair = l2 - l1, n = 0; pair <= l1 + l2; pair += l1 == l2 ? 2 : 1)
            if (is_triangle(pair, l3, L) &&
                extends_basis(work, list[count] = (monomial){L, l1, l2, pair, l3}, found, n))
              count++, n++;
        }
      }
  }
  arena_free(work);
  qsort(list, count, sizeof *list, by_steps);
  return count;
}

features symmetric_contraction(graph *g, const char *name, view x, const view *scale, double bound,
                               const monomial *list, int count) {
  formula *f = formula_new(g->arena);
  expr inputs[MAX_HARMONICS] = {0}, weights[MAX_MONOMIALS] = {0}, out[MAX_HARMONICS];
  int L_max = 0;
  for (int k = 0; k < MAX_HARMONICS; k++)
    out[k] = constant(f, 0);
  for (int k = 0; k < x.dim; k++)
    inputs[k] = mul(f, load(f, 0, k), scale ? load(f, 2, 0) : constant(f, 1));
  if (bound < INFINITY) {
    expr square = constant(f, 0);
    for (int k = 0; k < x.dim; k++)
      square = mul_add(f, inputs[k], inputs[k], square);
    const expr factor = apply(f, TERM_SQRT, damping(f, square, bound));
    for (int k = 0; k < x.dim; k++)
      inputs[k] = mul(f, factor, inputs[k]);
  }
  for (int k = 0; k < count; k++)
    weights[k] = load(f, 1, k), L_max = MAX(L_max, list[k].L);
  contract(f, inputs, list, count, weights, out);
  for (int k = 0; k < (L_max + 1) * (L_max + 1); k++)
    store(f, 0, k, out[k]);
  view by_element = graph_element_parameter(g, name, count, x.channels, 0, 0.1);
  return (features){natural_irreps(x.channels, L_max),
                    computed(g, f, VIEWS(x, by_element, scale ? *scale : x), x.channels)};
}
