/* Evaluates a formula term by term, each on a run of lanes. It serves processors that have no machine code,
 * and is the reference in the tests of that code. */
#include "cpu/formulas.h"

typedef real term_lanes[INTERPRETER_LANES];

/* The lanes are some channels of one row or, in a formula of one channel, some rows. */
typedef struct {
  int row, channel; /* of the first lane */
  int count;
  bool are_rows;
} lane_run;

static void load_lanes(const operand_layout *o, operand from, int component, lane_run lanes,
                       real *restrict y) {
  const real *x = row_of(o, from, lanes.row) + component * o->spacing;
  if (lanes.are_rows) {
    for (int k = 0; k < lanes.count; k++)
      y[k] = row_of(o, from, lanes.row + k)[component * o->spacing];
  } else if (o->per_channel) {
    for (int k = 0; k < lanes.count; k++)
      y[k] = x[lanes.channel + k];
  } else {
    for (int k = 0; k < lanes.count; k++)
      y[k] = *x;
  }
}

static void add_lanes(const operand_layout *o, operand to, int component, lane_run lanes,
                      const real *restrict x) {
  real *y = row_of(o, to, lanes.row) + component * o->spacing;
  if (lanes.are_rows) {
    for (int k = 0; k < lanes.count; k++)
      row_of(o, to, lanes.row + k)[component * o->spacing] += x[k];
  } else if (o->per_channel) {
    for (int k = 0; k < lanes.count; k++)
      y[lanes.channel + k] += x[k];
  } else {
    for (int k = 0; k < lanes.count; k++)
      *y += x[k];
  }
}

/* NaN stays. */
static double clamped(double x, double low, double high) {
  if (x < low)
    return low;
  return x > high ? high : x;
}

static void evaluate_term(const kernel_layout *layout, const kernel_call *call, lane_run lanes,
                          term_lanes *values, expr index) {
  const term *t = &layout->formula->terms[index];
  const int n = lanes.count;
  real *restrict y = values[index];
  switch (t->kind) {
  case TERM_CONSTANT:
    for (int k = 0; k < n; k++)
      y[k] = (real)t->value;
    break;
  case TERM_LOAD:
    load_lanes(&layout->at[t->a], call->at[t->a], t->b, lanes, y);
    break;
  case TERM_ADD:
    for (int k = 0; k < n; k++)
      y[k] = values[t->a][k] + values[t->b][k];
    break;
  case TERM_SUB:
    for (int k = 0; k < n; k++)
      y[k] = values[t->a][k] - values[t->b][k];
    break;
  case TERM_MUL:
    for (int k = 0; k < n; k++)
      y[k] = values[t->a][k] * values[t->b][k];
    break;
  case TERM_EXP:
  case TERM_SIGMOID:
    for (int k = 0; k < n; k++)
      y[k] = (real)term_value(t->kind, clamped(values[t->a][k], -EXP_LIMIT, EXP_LIMIT), 0);
    break;
  case TERM_SOFTPLUS: /* which is x itself above the limit */
    for (int k = 0; k < n; k++)
      y[k] = (real)term_value(t->kind, clamped(values[t->a][k], -EXP_LIMIT, INFINITY), 0);
    break;
  case TERM_INVERSE:
  case TERM_SQRT:
  case TERM_LOG:
  case TERM_SINE:
  case TERM_ERF:
  case TERM_RAMP:
  case TERM_STEP:
  case TERM_FRACTION:
    for (int k = 0; k < n; k++)
      y[k] = (real)term_value(t->kind, values[t->a][k], 0);
    break;
  }
}

static void run_lanes(const kernel_layout *layout, const kernel_call *call, lane_run lanes, int output_row,
                      term_lanes *values) {
  const formula *f = layout->formula;
  for (expr index = 0; index < f->n_terms; index++)
    evaluate_term(layout, call, lanes, values, index);
  lanes.row = output_row;
  for (const result *r = f->results; r < f->results + f->n_results; r++) {
    const int slot = layout->n_in + r->slot;
    add_lanes(&layout->at[slot], call->at[slot], r->component, lanes, values[r->value]);
  }
}

static void run_channels(const kernel_layout *layout, const kernel_call *call, int row, int output_row,
                         term_lanes *values) {
  for (int c = 0; c < layout->channels; c += INTERPRETER_LANES) {
    const lane_run lanes = {.row = row, .channel = c, .count = MIN(INTERPRETER_LANES, layout->channels - c)};
    run_lanes(layout, call, lanes, output_row, values);
  }
}

static void zero_output(const operand_layout *o, operand to, int rows, int channels) {
  const int width = o->per_channel ? channels : 1;
  for (int row = 0; row < rows; row++)
    for (int m = 0; m < o->dim; m++)
      for (int c = 0; c < width; c++)
        row_of(o, to, row)[m * o->spacing + c] = 0;
}

void interpret(const kernel_layout *layout, const kernel_call *call, real *workspace) {
  term_lanes *values = (term_lanes *)workspace;
  const int output_rows = layout->loop == LOOP_CENTRES ? call->n_centres : call->rows;
  for (int k = layout->n_in; k < layout->n_operands; k++)
    if (!layout->at[k].add)
      zero_output(&layout->at[k], call->at[k], output_rows, layout->channels);

  switch (layout->loop) {
  case LOOP_SCALARS:
    for (int row = 0; row < call->rows; row += INTERPRETER_LANES) {
      const lane_run lanes = {
          .row = row, .count = MIN(INTERPRETER_LANES, call->rows - row), .are_rows = true};
      run_lanes(layout, call, lanes, row, values);
    }
    break;
  case LOOP_ROWS:
    for (int row = 0; row < call->rows; row++)
      run_channels(layout, call, row, row, values);
    break;
  case LOOP_CENTRES:
    for (int centre = 0; centre < call->n_centres; centre++)
      for (int row = call->first_edge[centre]; row < call->first_edge[centre + 1]; row++)
        run_channels(layout, call, row, centre, values);
    break;
  }
}
