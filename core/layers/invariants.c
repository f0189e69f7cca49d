/* acenet's invariants: the norms and the triple products of a channel's irreps. x[l][m] is component
 * l² + m of the formula's one input. */
#include "layers/equivariant.h"

#include <math.h>

/* In how many distinct ways the components a <= b <= c can be given to factors of equal l. */
static int count_orderings(int l1, int l2, int l3, int a, int b, int c) {
  const bool swaps_first_two = l1 == l2 && a != b;
  const bool swaps_last_two = l2 == l3 && b != c;
  if (!swaps_first_two && !swaps_last_two)
    return 1;
  if (l1 != l3)
    return 2;
  return swaps_first_two && swaps_last_two ? 6 : 3;
}

/* Each monomial is taken once. */
expr triple_product(formula *f, int l1, int l2, int l3) {
  expr total = constant(f, 0);
  for (int a = 0; a <= 2 * l1; a++) {
    expr inner = constant(f, 0);
    for (int b = l2 == l1 ? a : 0; b <= 2 * l2; b++) {
      for (int c = l3 == l2 ? b : 0; c <= 2 * l3; c++) {
        const double weight = count_orderings(l1, l2, l3, a, b, c) * coupling(l1, l2, l3, a, b, c);
        if (weight == 0)
          continue;
        const expr second = load(f, 0, l2 * l2 + b);
        const expr pair = mul(f, second, load(f, 0, l3 * l3 + c));
        inner = add(f, inner, times(f, weight, pair));
      }
    }
    total = mul_add(f, inner, load(f, 0, l1 * l1 + a), total);
  }
  return total;
}

static void append(formula *f, expr invariant) {
  store(f, 0, f->n_results, invariant);
}

/* In order: x[0]; for each l, |x[l]|² and its product with x[0]; the triple products with all l > 0. */
view invariants(graph *g, view x, int l_max, int degree_sum, double bound) {
  formula *f = formula_new(g->arena);
  const expr raw_scalar = load(f, 0, 0);
  expr squares[L_LIMIT + 1];
  expr total = constant(f, 0);
  for (int l = 0; l <= l_max; l++) {
    squares[l] = sum_of_squares(f, 0, l * l, 2 * l + 1);
    total = add(f, total, squares[l]);
  }
  /* The factors that bound the invariants of each order. */
  const expr second_order = square_damping(f, total, bound);
  const expr first_order = apply(f, TERM_SQRT, second_order);
  const expr third_order = mul(f, first_order, second_order);

  const expr scalar = mul(f, first_order, raw_scalar);
  append(f, scalar);
  for (int l = 0; l <= l_max; l++) {
    const expr square = mul(f, second_order, squares[l]);
    append(f, square);
    append(f, mul(f, square, times(f, 1 / sqrt(2 * l + 1), scalar)));
  }
  for (int l1 = 1; l1 <= l_max; l1++)
    for (int l2 = l1; l2 <= l_max; l2++)
      for (int l3 = l2; l3 <= MIN(l_max, l1 + l2); l3++)
        if ((l1 + l2 + l3) % 2 == 0 && l1 + l2 + l3 <= degree_sum)
          append(f, mul(f, third_order, triple_product(f, l1, l2, l3)));
  const view y = graph_like(g, x, f->n_results, x.channels);
  graph_formula(g, f, VIEWS(x), VIEWS(y));
  return y;
}
