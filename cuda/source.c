/* A thread takes one row and channel; or one centre and channel, with its sums in registers; or, where
 * channels are summed, a group of lanes takes a row. Operand k's row is p<k>, and term k is t<k>. */
#include "source.h"

#include "kernels/common.h"

enum { MOST_SUMS = 64 }; /* that a thread keeps in registers */

typedef struct {
  FILE *out;
  arena *arena;
  const op *op;
  const kernel_layout *layout;
  bool totals_in_loop; /* sums over channels are too many to keep, so they go to memory on every turn */
} writer;

bool is_scattered(const op *o, int slot) {
  return o->kind == OP_FORMULA && o->out.at[slot].map != ROW_SAME && loop_of(o) != LOOP_CENTRES;
}

static bool sums_channels(const kernel_layout *layout, int k) {
  return layout->channels > 1 && !layout->at[k].per_channel;
}

static int count_sums(const kernel_layout *layout) {
  int count = 0;
  for (int k = layout->n_in; k < layout->n_operands; k++)
    count += sums_channels(layout, k) ? layout->at[k].dim : 0;
  return count;
}

int lanes_of(const kernel_layout *layout) {
  return count_sums(layout) ? GROUP : layout->channels;
}

static void point_at_rows(const writer *w, int first, int end, const char *row) {
  for (int k = first; k < end; k++) {
    const operand_layout *o = &w->layout->at[k];
    const char *type = k < w->layout->n_in                        ? "const float"
                       : is_scattered(w->op, k - w->layout->n_in) ? "fixed"
                                                                  : "float";
    fprintf(w->out, "  %s *p%d = (%s *)args.base[%d]", type, k, type, k);
    if (o->rows == ROWS_DIRECT)
      fprintf(w->out, " + %s * %dLL", row, o->stride);
    if (o->rows == ROWS_INDEXED)
      fprintf(w->out, " + __ldg(args.index[%d] + %s) * %dLL", k, row, o->stride);
    if (o->rows == ROWS_BLOCKED)
      fprintf(w->out, " + (%s & %d) * %dLL + (%s & %d)", row, -EDGE_BLOCK, o->stride, row, EDGE_BLOCK - 1);
    fputs(";\n", w->out);
  }
}

/* Of an operator or a function. */
static const char *spelling(term_kind kind) {
  switch (kind) {
  case TERM_ADD:
    return "+";
  case TERM_SUB:
    return "-";
  case TERM_MUL:
    return "*";
  case TERM_INVERSE:
    return "inverse";
  case TERM_SQRT:
    return "sqrtf";
  case TERM_EXP:
    return "exponential";
  case TERM_LOG:
    return "logf";
  case TERM_SINE:
    return "sinpif";
  case TERM_ERF:
    return "erff";
  case TERM_SIGMOID:
    return "sigmoid";
  case TERM_SOFTPLUS:
    return "softplus";
  case TERM_RAMP:
    return "ramp";
  case TERM_STEP:
    return "is_positive";
  case TERM_FRACTION:
    return "fraction";
  case TERM_CONSTANT:
  case TERM_LOAD:
    break;
  }
  abort();
}

static void write_term(const writer *w, const term *t) {
  if (t->kind == TERM_CONSTANT)
    fprintf(w->out, "%af", (float)t->value);
  else if (t->kind == TERM_LOAD)
    fprintf(w->out, "__ldg(p%d + %d%s)", t->a, t->b * w->layout->at[t->a].spacing,
            w->layout->at[t->a].per_channel ? " + c" : "");
  else if (term_arity(t->kind) == 2)
    fprintf(w->out, "t%d %s t%d", t->a, spelling(t->kind), t->b);
  else
    fprintf(w->out, "%s(t%d)", spelling(t->kind), t->a);
}

/* A load waits for its first use, which spares a register until then. */
static void write_definition(const writer *w, expr k, bool *written) {
  const term *t = &w->layout->formula->terms[k];
  if (written[k])
    return;
  written[k] = true;
  for (int which = 0; which < term_arity(t->kind); which++)
    write_definition(w, which ? t->b : t->a, written);
  fprintf(w->out, "  const float t%d = ", k);
  write_term(w, t);
  fputs(";\n", w->out);
}

static void write_store(const writer *w, const result *r, const char *value) {
  int k = w->layout->n_in + r->slot;
  const operand_layout *o = &w->layout->at[k];
  fprintf(w->out, "  put(p%d + %d%s, %s, %d, args.found);\n", k, r->component * o->spacing,
          o->per_channel ? " + c" : "", value, o->add);
}

/* Sums GROUP components of operand k over the lanes, from `first` on. Each ends in a lane of its own. */
static void write_totals(const writer *w, int k, int first) {
  const formula *f = w->layout->formula;
  const operand_layout *o = &w->layout->at[k];
  fputs("  {\n  float v[GROUP] = {};\n", w->out);
  for (const result *r = f->results; r < f->results + f->n_results; r++)
    if (r->slot == k - w->layout->n_in && r->component >= first && r->component < first + GROUP)
      fprintf(w->out, "  v[%d] = sum%d;\n", r->component - first, (int)(r - f->results));
  fprintf(w->out,
          "  const float total = group_totals(v);\n  if (lane_index() < %d) put(p%d + (%d + lane_index()) "
          "* %d, total, %d%s, args.found);\n  }\n",
          o->dim - first, k, first, o->spacing, o->add, w->totals_in_loop ? " || c >= GROUP" : "");
}

/* Results are written by rising term, and then by index. */
static bool completes_group(const formula *f, const result *r) {
  for (const result *other = f->results; other < f->results + f->n_results; other++)
    if (other->slot == r->slot && other->component / GROUP == r->component / GROUP &&
        (other->value > r->value || (other->value == r->value && other > r)))
      return false;
  return true;
}

/* Results [first, end). Those that are summed, over edges or channels, go to sum<index>. */
static void write_arithmetic(const writer *w, int first, int end) {
  const formula *f = w->layout->formula;
  bool *used = NEW(w->arena, bool, f->n_terms), *written = NEW(w->arena, bool, f->n_terms);
  formula_mark(f, first, end, used);
  for (int k = 0; k < f->n_terms; k++) {
    if (!used[k])
      continue;
    if (f->terms[k].kind != TERM_LOAD)
      write_definition(w, k, written);
    for (int index = first; index < end; index++) {
      const result *r = &f->results[index];
      if (r->value != k)
        continue;
      write_definition(w, k, written);
      if (w->layout->loop == LOOP_CENTRES || sums_channels(w->layout, w->layout->n_in + r->slot))
        fprintf(w->out, w->totals_in_loop ? "  const float sum%d = t%d;\n" : "  sum%d += t%d;\n", index, k);
      else
        write_store(w, r, arena_printf(w->arena, "t%d", k));
      if (w->totals_in_loop && sums_channels(w->layout, w->layout->n_in + r->slot) && completes_group(f, r))
        write_totals(w, w->layout->n_in + r->slot, r->component / GROUP * GROUP);
    }
  }
}

static void loop_centres(const writer *w) {
  const kernel_layout *layout = w->layout;
  const int n = layout->formula->n_results, n_passes = (n + MOST_SUMS - 1) / MOST_SUMS;
  fprintf(w->out,
          "  const int centre = row_index(), c = lane_index();\n  if (centre >= args.n_centres || c >= %d) "
          "return;\n",
          layout->channels);
  point_at_rows(w, layout->n_in, layout->n_operands, "centre");
  for (int pass = 0; pass < n_passes; pass++) {
    int first = n * pass / n_passes, end = n * (pass + 1) / n_passes;
    for (int k = first; k < end; k++)
      fprintf(w->out, "  float sum%d = 0;\n", k);
    fputs(
        "  for (int row = args.first_edge[centre], end = args.first_edge[centre + 1]; row < end; row++) {\n",
        w->out);
    point_at_rows(w, 0, layout->n_in, "row");
    write_arithmetic(w, first, end);
    fputs("  }\n", w->out);
    for (int k = first; k < end; k++)
      write_store(w, &layout->formula->results[k], arena_printf(w->arena, "sum%d", k));
  }
}

static void loop_rows(const writer *w) {
  const kernel_layout *layout = w->layout;
  const formula *f = layout->formula;
  fprintf(w->out, "  const int row = row_index();\n  if (row >= %s) return;\n",
          is_on_edges(w->op->on) ? "args.first_edge[args.n_centres]" : "args.rows");
  point_at_rows(w, 0, layout->n_operands, "row");
  for (int k = 0; k < f->n_results && !w->totals_in_loop; k++)
    if (sums_channels(layout, layout->n_in + f->results[k].slot))
      fprintf(w->out, "  float sum%d = 0;\n", k);
  if (count_sums(layout))
    fprintf(w->out, "#pragma unroll 1\n  for (int c = lane_index(); c < %d; c += GROUP) {\n",
            layout->channels);
  else
    fprintf(w->out, "  if (const int c = lane_index(); c < %d) {\n", layout->channels);
  write_arithmetic(w, 0, f->n_results);
  fputs("  }\n", w->out);
  for (int k = layout->n_in; k < layout->n_operands && !w->totals_in_loop; k++)
    for (int first = 0; sums_channels(layout, k) && first < layout->at[k].dim; first += GROUP)
      write_totals(w, k, first);
}

void write_kernel(FILE *out, arena *a, const op *o, const kernel_layout *layout) {
  const writer w = {out, a, o, layout, count_sums(layout) > MOST_SUMS && layout->channels % GROUP == 0};
  fputs("{\n", out);
  (layout->loop == LOOP_CENTRES ? loop_centres : loop_rows)(&w);
  fputs("}\n", out);
}
