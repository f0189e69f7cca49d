#include "cpu/formulas.h"

enum { LANES = INTERPRETER_LANES };

/* The lanes are some channels of one row or, where there is one channel, some rows. */
typedef struct {
  int row, channel, count;
  bool are_rows;
} lanes;

static void evaluate(const term *t, int n, const real *a, const real *b, real *restrict y) {
#define EACH(value)                                                                                          \
  for (int k = 0; k < n; k++)                                                                                \
    y[k] = (value);                                                                                          \
  break
  switch (t->kind) {
  case TERM_ADD:
    EACH(a[k] + b[k]);
  case TERM_SUB:
    EACH(a[k] - b[k]);
  case TERM_MUL:
    EACH(a[k] * b[k]);
  case TERM_CONSTANT:
    EACH((real)t->value);
  default:
    EACH((real)term_value(t->kind, a[k], 0));
  }
}

static void load_lanes(const operand_layout *o, operand from, int component, lanes l, real *restrict y) {
  const real *x = row_of(o, from, l.row) + component * o->spacing;
  if (l.are_rows)
    for (int k = 0; k < l.count; k++)
      y[k] = row_of(o, from, l.row + k)[component * o->spacing];
  else if (o->per_channel)
    for (int k = 0; k < l.count; k++)
      y[k] = x[l.channel + k];
  else
    for (int k = 0; k < l.count; k++)
      y[k] = *x;
}

static void add_lanes(const operand_layout *o, operand to, int component, lanes l, const real *restrict x) {
  real *y = row_of(o, to, l.row) + component * o->spacing;
  if (l.are_rows)
    for (int k = 0; k < l.count; k++)
      row_of(o, to, l.row + k)[component * o->spacing] += x[k];
  else if (o->per_channel)
    for (int k = 0; k < l.count; k++)
      y[l.channel + k] += x[k];
  else
    for (int k = 0; k < l.count; k++)
      *y += x[k];
}

static void run_lanes(const kernel_layout *layout, const kernel_call *call, lanes l, int output_row,
                      real (*registers)[LANES]) {
  const formula *f = layout->formula;
  for (int index = 0; index < f->n_terms; index++) {
    const term *t = &f->terms[index];
    if (t->kind == TERM_LOAD)
      load_lanes(&layout->at[t->a], call->at[t->a], t->b, l, registers[index]);
    else
      evaluate(t, l.count, registers[t->a], registers[t->b], registers[index]);
  }
  l.row = output_row;
  for (const result *r = f->results; r < f->results + f->n_results; r++)
    add_lanes(&layout->at[layout->n_in + r->slot], call->at[layout->n_in + r->slot], r->component, l,
              registers[r->value]);
}

static void zero_output(const operand_layout *o, operand to, int rows, int channels) {
  for (int row = 0; row < rows; row++)
    for (int m = 0; m < o->dim; m++)
      for (int c = 0; c < (o->per_channel ? channels : 1); c++)
        row_of(o, to, row)[m * o->spacing + c] = 0;
}

void interpret(const kernel_layout *layout, const kernel_call *call, real *workspace) {
  real(*registers)[LANES] = (void *)workspace;
  bool by_centre = layout->loop == LOOP_CENTRES;
  for (int k = layout->n_in; k < layout->n_operands; k++)
    if (!layout->at[k].add)
      zero_output(&layout->at[k], call->at[k], by_centre ? call->n_centres : call->rows, layout->channels);
  for (int row = 0; row < call->rows && layout->channels == 1; row += LANES)
    run_lanes(layout, call, (lanes){row, 0, MIN(LANES, call->rows - row), true}, row, registers);
  for (int row = 0, centre = 0; row < call->rows && layout->channels > 1; row++) {
    while (by_centre && row >= call->first_edge[centre + 1])
      centre++;
    for (int c = 0; c < layout->channels; c += LANES)
      run_lanes(layout, call, (lanes){row, c, MIN(LANES, layout->channels - c), false},
                by_centre ? centre : row, registers);
  }
}
