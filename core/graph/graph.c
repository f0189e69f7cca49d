#include "graph/graph.h"

#include <string.h>

graph *graph_new(arena *a, int n_elements, double cutoff) {
  graph *g = NEW(a, graph, 1);
  *g = (graph){.arena = a, .n_elements = n_elements, .cutoff = cutoff, .budget = SIZE_MAX};
  g->vector = graph_role(g, ON_EDGES, ROLE_VECTOR, 3);
  g->energy = graph_role(g, ON_ATOMS, ROLE_ENERGY, 1);
  return g;
}

graph *graph_copy(arena *a, const graph *original) {
  graph *g = NEW(a, graph, 1);
  *g = *original;
  g->arena = a;
  g->tensors = memcpy(NEW(a, tensor, g->n_tensors), original->tensors, g->n_tensors * sizeof(tensor));
  g->ops = memcpy(NEW(a, op, g->n_ops), original->ops, g->n_ops * sizeof(op));
  return g;
}

int graph_add_tensor(graph *g, tensor t) {
  GROW(g->arena, g->tensors, g->n_tensors + 1);
  g->tensors[g->n_tensors] = t;
  return g->n_tensors++;
}

static view whole(graph *g, tensor t, int dim, int channels) {
  t.width = dim * channels;
  t.blocked = t.on >= ON_EDGES && channels == 1;
  return (view){.tensor = graph_add_tensor(g, t), .dim = dim, .channels = channels};
}

view graph_tensor(graph *g, domain on, int dim, int channels) {
  return whole(g, (tensor){.on = on}, dim, channels);
}

view graph_like(graph *g, view model, int dim, int channels) {
  const tensor *t = &g->tensors[model.tensor];
  return whole(g, (tensor){.on = t->on, .rows = t->rows}, dim, channels);
}

view graph_parameter(graph *g, const char *name, int rows, int columns, double mean, double spread) {
  for (int k = 0; k < g->n_tensors; k++)
    if (g->tensors[k].role == ROLE_PARAMETER && !strcmp(g->tensors[k].name, name))
      return (view){.tensor = k, .dim = 1, .channels = columns};
  tensor t = {.role = ROLE_PARAMETER,
              .rows = rows,
              .name = name,
              .columns = columns,
              .offset = g->n_weights,
              .mean = mean,
              .spread = spread};
  g->n_weights += (size_t)rows * columns;
  return whole(g, t, 1, columns);
}

view graph_element_parameter(graph *g, const char *name, int rows, int columns, double mean, double spread) {
  view v = graph_parameter(g, name, g->n_elements, rows * columns, mean, spread);
  g->tensors[v.tensor].columns = columns;
  g->tensors[v.tensor].per_element = true;
  return by(reshaped(v, rows, columns), ROW_ELEMENT);
}

int find_role(const graph *g, domain on, role r) {
  for (int t = 0; t < g->n_tensors; t++)
    if (g->tensors[t].role == r && g->tensors[t].on == on)
      return t;
  return -1;
}

view graph_role(graph *g, domain on, role r, int dim) {
  int t = find_role(g, on, r);
  return t < 0 ? whole(g, (tensor){.on = on, .role = r}, dim, 1)
               : (view){.tensor = t, .dim = dim, .channels = 1};
}

view graph_constant(graph *g, int rows, int dim, int channels, const double *values) {
  return whole(g, (tensor){.role = ROLE_CONSTANT, .rows = rows, .values = values}, dim, channels);
}

static views chosen(const views *all, slot_set set) {
  views some = {0};
  for (int k = 0; k < all->n; k++)
    if (set >> k & 1)
      some.at[some.n++] = all->at[k];
  return some;
}

op op_restrict(arena *a, const op *o, slot_set outputs) {
  op part = *o;
  if (o->kind != OP_FORMULA)
    return part;
  slot_set inputs;
  part.formula = formula_restrict(a, o->formula, outputs, &inputs);
  part.in = chosen(&o->in, inputs);
  part.out = chosen(&o->out, outputs);
  return part;
}

static void append(graph *g, op o) {
  GROW(g->arena, g->ops, g->n_ops + 1);
  g->ops[g->n_ops++] = o;
}

void graph_add_op(graph *g, op o) {
  /* Sums onto centres want another loop order than outputs on edges, so they become an op of their own. */
  slot_set all = (1u << o.out.n) - 1, centres = 0;
  for (int k = 0; k < o.out.n; k++)
    if (o.out.at[k].map == ROW_CENTRE && o.out.at[k].channels > 1)
      centres |= 1u << k;
  if (centres == 0 || centres == all) {
    append(g, o);
    return;
  }
  append(g, op_restrict(g->arena, &o, centres));
  append(g, op_restrict(g->arena, &o, all & ~centres));
}

static void require(graph *g, bool holds, const char *what) {
  if (!holds)
    fail(g->arena, MLIP_BAD_ARGUMENT, "the model's graph is malformed: %s", what);
}

/* The rows that an op must run over to use this view. */
static domain domain_of(const graph *g, view v) {
  if (v.map == ROW_SAME)
    return g->tensors[v.tensor].on;
  if (v.map == ROW_LOOKUP)
    return g->tensors[v.lookup].on;
  return v.map == ROW_FIRST ? ON_FIXED : v.map == ROW_ELEMENT ? ON_ATOMS : ON_EDGES;
}

op *graph_formula(graph *g, formula *f, views in, views out) {
  op o = {.kind = OP_FORMULA, .in = in, .out = out, .formula = f, .channels = 1};
  for (int pass = 0; pass < 2; pass++)
    for (int k = 0; k < in.n + out.n; k++) {
      view v = operand_view(&o, k);
      o.on = MAX(o.on, domain_of(g, v));
      o.channels = MAX(o.channels, v.channels);
      if (pass == 0)
        continue;
      bool fits_any_edges = v.map != ROW_SAME && domain_of(g, v) == ON_EDGES;
      require(g, v.map == ROW_FIRST || fits_any_edges || domain_of(g, v) == o.on,
              "a formula's operands differ in their rows");
      require(g, v.channels == 1 || v.channels == o.channels, "a formula's operands differ in channels");
    }
  int n_components = 0;
  for (int k = 0; k < out.n; k++)
    n_components += out.at[k].dim;
  require(g, f->n_results == n_components, "a formula must store each component once");
  graph_add_op(g, o);
  return &g->ops[g->n_ops - 1];
}

void graph_linear(graph *g, view x, view weights, view y) {
  const tensor *from = &g->tensors[x.tensor], *w = &g->tensors[weights.tensor], *to = &g->tensors[y.tensor];
  size_t size = (size_t)w->width * (weights.map == ROW_ELEMENT ? 1 : w->rows);
  if (w->rows == 1)
    weights.map = ROW_SAME;
  require(g, weights.map == ROW_SAME || from->on == ON_ATOMS, "only atoms have an element");
  require(g, w->on == ON_FIXED && size == (size_t)x.channels * y.channels && x.dim == y.dim,
          "the shapes of a linear op do not match");
  require(g, from->on == to->on && x.map == ROW_SAME && y.map == ROW_SAME, "a linear op cannot gather");
  require(g, !(from->blocked && from->width > 1) && !(to->blocked && to->width > 1),
          "a linear op needs row-major operands");
  graph_add_op(g, (op){.kind = OP_LINEAR, .on = from->on, .in = VIEWS(x, weights), .out = VIEWS(y)});
}

view graph_total(graph *g, view x) {
  require(g, domain_of(g, x) == ON_ATOMS && x.map == ROW_SAME, "only atoms have a total");
  view total = graph_like(g, x, x.dim, x.channels);
  graph_add_op(g, (op){.kind = OP_TOTAL, .on = ON_ATOMS, .in = VIEWS(x), .out = VIEWS(total)});
  return total;
}

view graph_lookup(graph *g, view table, view position, const view *first, int rows, int span) {
  require(g, g->tensors[position.tensor].width == 1 && (!first || g->tensors[first->tensor].width == 1),
          "a lookup needs one number a row");
  view index = graph_like(g, position, 1, 1);
  views in = first ? VIEWS(position, *first) : VIEWS(position);
  graph_add_op(g, (op){.kind = OP_INDEX,
                       .on = domain_of(g, position),
                       .in = in,
                       .out = VIEWS(index),
                       .limit = rows - span});
  table.dim *= span;
  table.lookup = index.tensor;
  return by(table, ROW_LOOKUP);
}
