#include "arithmetic.h"

static const term *term_at(const arithmetic *w, expr k) {
  return &w->layout->formula->terms[k];
}

static bool sums_channels(const kernel_layout *layout, const result *r) {
  return layout->channels > 1 && !layout->at[layout->n_in + r->slot].per_channel;
}

/* ---- What is needed of each term ---- */

static void mark_varying(const arithmetic *w) {
  for (expr k = 0; k < w->layout->formula->n_terms; k++) {
    const term *t = term_at(w, k);
    if (t->kind == TERM_LOAD)
      w->varies[k] = w->layout->at[t->a].per_channel;
    if (term_arity(t->kind) > 0)
      w->varies[k] |= w->varies[t->a];
    if (term_arity(t->kind) > 1)
      w->varies[k] |= w->varies[t->b];
  }
}

/* Its sum is Σ_c x[c] y[c], which is written out where it is used, as a chain of multiply-adds. */
static bool is_dot_product(const arithmetic *w, expr k) {
  const term *t = term_at(w, k);
  return !w->is_used[k] && t->kind == TERM_MUL && w->varies[t->a] && w->varies[t->b];
}

/* Its sum follows from those of its operands, and is called s<k>. */
static bool has_own_sum(const arithmetic *w, expr k) {
  return w->is_summed[k] && !w->is_used[k] && !is_dot_product(w, k);
}

static void want_sum(const arithmetic *w, expr k) {
  w->is_summed[k] = true;
  if (!w->varies[k] || term_arity(term_at(w, k)->kind) < 2)
    w->is_used[k] = true;
}

static void mark_operands(const arithmetic *w, expr k) {
  const term *t = term_at(w, k);
  for (int which = 0; which < term_arity(t->kind); which++) {
    const expr operand = which ? t->b : t->a;
    if (has_own_sum(w, k) && (t->kind != TERM_MUL || w->varies[operand]))
      want_sum(w, operand);
    else if (w->is_used[k] || w->is_summed[k])
      w->is_used[operand] = true;
  }
}

arithmetic arithmetic_new(arena *a, const kernel_layout *layout, int width, int first, int end) {
  const formula *f = layout->formula;
  const arithmetic w = {.arena = a,
                        .layout = layout,
                        .width = width,
                        .varies = NEW(a, bool, f->n_terms),
                        .is_used = NEW(a, bool, f->n_terms),
                        .is_summed = NEW(a, bool, f->n_terms),
                        .feeds = NEW(a, summand, f->n_terms),
                        .is_written = NEW(a, bool, f->n_terms)};
  mark_varying(&w);
  for (const result *r = f->results + first; r < f->results + end; r++) {
    if (sums_channels(layout, r))
      want_sum(&w, r->value);
    else
      w.is_used[r->value] = true;
  }
  for (expr k = f->n_terms - 1; k >= 0; k--)
    mark_operands(&w, k);
  return w;
}

/* ---- Running sums ---- */

static bool is_addition(const term *t) {
  return t->kind == TERM_ADD || t->kind == TERM_SUB;
}

static int count_uses(const arithmetic *w, expr k) {
  const formula *f = w->layout->formula;
  int count = 0;
  for (const term *t = f->terms + k; t < f->terms + f->n_terms; t++)
    count += (term_arity(t->kind) > 0 && t->a == k) + (term_arity(t->kind) > 1 && t->b == k);
  for (const result *r = f->results; r < f->results + f->n_results; r++)
    count += r->value == k;
  return count;
}

void feed_running_sum(const arithmetic *w, expr k, summand into) {
  const term *t = term_at(w, k);
  if (!w->varies[k] || term_arity(t->kind) == 0 || count_uses(w, k) > 1)
    return;
  w->feeds[k] = into;
  if (is_addition(t)) {
    feed_running_sum(w, t->a, into);
    feed_running_sum(w, t->b, (summand){into.sum, into.is_negative != (t->kind == TERM_SUB)});
  }
}

/* A value lives from its definition, or a load from its first use, to its last use. */
int count_live_values(const arithmetic *w) {
  const int n = w->layout->formula->n_terms;
  int *first_use = NEW(w->arena, int, n);
  int *last_use = NEW(w->arena, int, n);
  for (expr k = n - 1; k >= 0; k--) {
    const term *t = term_at(w, k);
    if (!w->is_used[k] && !w->is_summed[k])
      continue;
    for (int which = 0; which < term_arity(t->kind); which++) {
      const expr operand = which ? t->b : t->a;
      first_use[operand] = k;
      last_use[operand] = MAX(last_use[operand], k);
    }
  }
  int *change = NEW(w->arena, int, n);
  for (expr k = 0; k < n; k++) {
    const term_kind kind = term_at(w, k)->kind;
    if (!last_use[k] || kind == TERM_CONSTANT)
      continue;
    const int size = w->is_used[k] && w->varies[k] ? w->width : 1;
    change[kind == TERM_LOAD ? first_use[k] : k] += size;
    change[last_use[k]] -= size;
  }
  int live = 0;
  int most = 0;
  for (expr k = 0; k < n; k++) {
    live += change[k];
    most = MAX(most, live);
  }
  return most;
}

/* ---- Text ---- */

/* An operator, or a function of kernels/formulas.cuh. */
static const char *spelling_of(term_kind kind) {
  switch (kind) {
  case TERM_CONSTANT:
  case TERM_LOAD:
    break;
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
  }
  return NULL;
}

/* A load waits for its first use, which spares a register until then. */
static void write_load(const arithmetic *w, expr k) {
  const term *t = term_at(w, k);
  if (w->is_written[k])
    return;
  w->is_written[k] = true;
  fprintf(w->out, "  const auto t%d = %s(p%d + %d);\n", k, w->readers[t->a], t->a,
          t->b * w->layout->at[t->a].spacing);
}

const char *value_of(const arithmetic *w, expr k, int channel) {
  const term *t = term_at(w, k);
  const int own_channel = w->varies[k] ? channel : 0;
  if (t->kind == TERM_CONSTANT) /* -0 - x is exactly -x, which costs nothing, but 0 - x is not */
    return arena_printf(w->arena, "(%af)", t->value == 0 ? -0.0f : (float)t->value);
  if (t->kind != TERM_LOAD)
    return arena_printf(w->arena, "t%d_%d", k, own_channel);
  write_load(w, k);
  return arena_printf(w->arena, "t%d.at[%d]", k, own_channel);
}

/* The sum over the thread's channels, as summands that each begin with `sign`. */
static const char *summands_of(const arithmetic *w, expr k, const char *sign) {
  const term *t = term_at(w, k);
  if (has_own_sum(w, k))
    return arena_printf(w->arena, " %s s%d", sign, k);
  const char *text = "";
  for (int channel = 0; channel < w->width; channel++) {
    if (is_dot_product(w, k)) {
      const char *left = value_of(w, t->a, channel);
      text = arena_printf(w->arena, "%s %s %s * %s", text, sign, left, value_of(w, t->b, channel));
    } else {
      text = arena_printf(w->arena, "%s %s %s", text, sign, value_of(w, k, channel));
    }
  }
  return text;
}

const char *sum_of(const arithmetic *w, expr k) {
  return arena_printf(w->arena, "(%s)", summands_of(w, k, "+"));
}

static void write_sum(const arithmetic *w, expr k) {
  const term *t = term_at(w, k);
  if (t->kind == TERM_MUL) {
    const char *sum = sum_of(w, w->varies[t->a] ? t->a : t->b);
    const char *factor = value_of(w, w->varies[t->a] ? t->b : t->a, 0);
    fprintf(w->out, "  const float s%d = %s * %s;\n", k, sum, factor);
    return;
  }
  const char *left = summands_of(w, t->a, "+");
  const char *right = summands_of(w, t->b, spelling_of(t->kind));
  fprintf(w->out, "  const float s%d =%s%s;\n", k, left, right);
}

void add_to_running_sum(const arithmetic *w, expr k, summand into) {
  for (int channel = 0; channel < w->width; channel++) {
    const char *value = value_of(w, k, channel);
    fprintf(w->out, "  %s_%d %c= %s;\n", into.sum, channel, into.is_negative ? '-' : '+', value);
  }
}

/* An addition that feeds a running sum is never formed. Its operands go there, unless they did so themselves.
 */
static void write_summands(const arithmetic *w, expr k) {
  const term *t = term_at(w, k);
  const summand into = w->feeds[k];
  if (!w->feeds[t->a].sum)
    add_to_running_sum(w, t->a, into);
  if (!w->feeds[t->b].sum)
    add_to_running_sum(w, t->b, (summand){into.sum, into.is_negative != (t->kind == TERM_SUB)});
}

void write_term(const arithmetic *w, expr k) {
  const term *t = term_at(w, k);
  if (has_own_sum(w, k))
    write_sum(w, k);
  if (!w->is_used[k] || term_arity(t->kind) == 0)
    return;
  if (w->feeds[k].sum && is_addition(t)) {
    write_summands(w, k);
    return;
  }
  for (int channel = 0; channel < (w->varies[k] ? w->width : 1); channel++) {
    const char *left = value_of(w, t->a, channel);
    const char *right = term_arity(t->kind) > 1 ? value_of(w, t->b, channel) : NULL;
    fprintf(w->out, "  const float %s = ", value_of(w, k, channel));
    if (right)
      fprintf(w->out, "%s %s %s;\n", left, spelling_of(t->kind), right);
    else
      fprintf(w->out, "%s(%s);\n", spelling_of(t->kind), left);
  }
  if (w->feeds[k].sum)
    add_to_running_sum(w, k, w->feeds[k]);
}
