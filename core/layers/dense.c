#include "graph/float64.h"
#include "layers/layers.h"

#include <math.h>

expr activation_of(formula *f, activation kind, expr x) {
  switch (kind) {
  case SILU:
    return mul(f, x, apply(f, TERM_SIGMOID, x));
  case TANH:
    return plus(f, -1, times(f, 2, apply(f, TERM_SIGMOID, times(f, 2, x))));
  case SOFTPLUS:
    return apply(f, TERM_SOFTPLUS, x);
  case SHIFTED_SOFTPLUS:
    return plus(f, -M_LN2, apply(f, TERM_SOFTPLUS, x));
  case GELU:
    return mul(f, x, plus(f, 0.5, times(f, 0.5, apply(f, TERM_ERF, times(f, M_SQRT1_2, x)))));
  default:
    return x;
  }
}

void dense_into(graph *g, const char *name, view x, view y, double gain) {
  graph_linear(g, x, graph_parameter(g, name, x.channels, y.channels, 0, gain / sqrt(x.channels)), y);
}

void dense_by_element(graph *g, const char *name, view x, view y, double gain) {
  graph_linear(g, x, graph_element_parameter(g, name, x.channels, y.channels, 0, gain / sqrt(x.channels)), y);
}

view dense(graph *g, const char *name, view x, int channels) {
  view y = graph_like(g, x, x.dim, channels);
  dense_into(g, name, x, y, 1);
  return y;
}

view activated(graph *g, view x, activation kind) {
  formula *f = formula_new(g->arena);
  store(f, 0, 0, activation_of(f, kind, load(f, 0, 0)));
  return reshaped(computed(g, f, VIEWS(flattened(x)), x.dim * x.channels), x.dim, x.channels);
}

view biased(graph *g, const char *name, view x, activation kind) {
  formula *f = formula_new(g->arena);
  expr value = load(f, 0, 0);
  store(f, 0, 0, activation_of(f, kind, add(f, value, load(f, 1, 0))));
  return computed(g, f, VIEWS(x, by(graph_parameter(g, name, 1, x.channels, 0, 0.1), ROW_FIRST)), x.channels);
}

view affine(graph *g, const char *name, view x, int channels, activation kind) {
  view y = dense(g, name, x, channels);
  return biased(g, NAMED(g, "%s.bias", name), y, kind);
}

void add_with_bias(graph *g, const char *name, view x, view y) {
  formula *f = formula_new(g->arena);
  expr value = load(f, 0, 0);
  store(f, 0, 0, add(f, value, load(f, 1, 0)));
  graph_formula(g, f, VIEWS(x, by(graph_parameter(g, name, 1, x.channels, 0, 0), ROW_FIRST)), VIEWS(y));
}

mlp_shape without_first(mlp_shape shape) {
  for (int k = 1; k < shape.depth; k++)
    shape.widths[k - 1] = shape.widths[k];
  shape.depth--;
  return shape;
}

view mlp(graph *g, const char *name, view x, mlp_shape shape) {
  for (int k = 0; k < shape.depth; k++) {
    view y = graph_like(g, x, 1, shape.widths[k]);
    dense_into(g, NAMED(g, "%s.%d", name, k), x, y, k ? M_SQRT2 : 1);
    x = shape.has_bias ? biased(g, NAMED(g, "%s.%d.bias", name, k), y, shape.activation)
                       : activated(g, y, shape.activation);
  }
  return x;
}

view product(graph *g, view a, view b) {
  formula *f = formula_new(g->arena);
  for (int m = 0; m < a.dim; m++) {
    expr left = load(f, 0, m);
    store(f, 0, m, mul(f, left, load(f, 1, b.dim > 1 ? m : 0)));
  }
  return computed(g, f, VIEWS(a, b), a.channels);
}

view one_number(graph *g, double value) {
  double *kept = NEW(g->arena, double, 1);
  *kept = value;
  return by(graph_constant(g, 1, 1, 1, kept), ROW_FIRST);
}

void add_into(graph *g, view x, view y) {
  formula *f = formula_new(g->arena);
  for (int m = 0; m < x.dim; m++)
    store(f, 0, m, load(f, 0, m));
  graph_formula(g, f, VIEWS(x), VIEWS(y));
}

/* The result of a formula whose inputs are all constants. */
static view folded(graph *g, const formula *f, views in, int channels) {
  const int rows = g->tensors[in.at[0].tensor].rows, dim = f->n_results;
  float64_operand operands[MAX_OPERANDS + 1];
  for (int k = 0; k < in.n; k++) {
    const view v = in.at[k];
    const tensor *from = &g->tensors[v.tensor];
    operands[k] = (float64_operand){(double *)from->values + v.column, v.map == ROW_FIRST ? 0 : from->width,
                                    v.channels};
  }
  double *values = NEW(g->arena, double, (size_t)rows * dim * channels);
  operands[in.n] = (float64_operand){values, (size_t)dim * channels, channels};
  run_in_float64(f, operands, in.n, rows, channels, NEW(g->arena, double, (size_t)f->n_terms *channels));
  return graph_constant(g, rows, dim, channels, values);
}

view computed(graph *g, formula *f, views in, int channels) {
  bool is_constant = true;
  for (const view *v = in.at; v < in.at + in.n; v++)
    is_constant &= g->tensors[v->tensor].role == ROLE_CONSTANT && v->map <= ROW_FIRST;
  if (is_constant)
    return folded(g, f, in, channels);
  view y = graph_like(g, in.at[0], f->n_results, channels);
  graph_formula(g, f, in, VIEWS(y));
  return y;
}

number_table number_table_new(graph *g, int rows, int width, const double *values, row_map map) {
  return (number_table){by(graph_constant(g, rows, width, 1, values), map), values, rows};
}

expr table_entry(formula *f, const number_table *table, int slot, int column) {
  for (int row = 1; row < table->rows; row++)
    if (table->values[row * table->view.dim + column] != table->values[column])
      return load(f, slot, column);
  return constant(f, table->values[column]);
}
