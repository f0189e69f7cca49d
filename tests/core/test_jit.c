/* Machine code against the interpreter, whose functions are the C library's. */
#include "cpu/formulas.h"
#include "support.h"

enum { ROWS = 150, CENTRES = 7, MOST_DIM = 30, MOST_CHANNELS = 96 };
static arena memory;
static int row_index[ROWS];

static real *values_for(const operand_layout *o, uint64_t seed) {
  size_t size = (size_t)ROUND_UP(ROWS, EDGE_BLOCK) * o->stride;
  real *values = NEW(&memory, real, size);
  for (size_t k = 0; k < size; k++)
    values[k] = (real)(2 * random_uniform(&seed) - 1);
  return values;
}

static void run_with(const char *simd, const kernel_layout *layout, const kernel_call *call) {
  const instruction_set *sets[4];
  setenv("MLIP_SIMD", simd, 1);
  usable_instruction_sets(&memory, sets);
  formula_code code = {.as.arena = &memory};
  compiled_formula f;
  compile_formula(&code, sets, layout, &f);
  make_executable(&code);
  assert_int_equal(code.n_interpreted, !strcmp(simd, "portable"));
  run_formula(&code, &f, call, NEW(&memory, real, code.workspace));
  free_executable(&code);
}

/* Terms reuse values from far back, so that registers run out, and stay near 1 in size. */
static formula *random_formula(const kernel_layout *layout, int n_terms, uint64_t *seed) {
  formula *f = formula_new(&memory);
  expr *made = NEW(&memory, expr, n_terms);
  for (int k = 0; k < n_terms; k++) {
    int choice = k < 2 ? 0 : (int)(random_bits(seed) % 8), slot = (int)(random_bits(seed) % layout->n_in);
    expr a = k ? made[k - 1 - random_bits(seed) % MIN(k, 3)] : 0, b = k ? made[random_bits(seed) % k] : 0;
    made[k] = choice < 2    ? load(f, slot, (int)(random_bits(seed) % layout->at[slot].dim))
              : choice == 2 ? add(f, times(f, random_uniform(seed), a), times(f, 0.5, b))
              : choice == 3 ? sub(f, mul(f, a, a), times(f, 0.25, b))
              : choice == 4 ? times(f, 0.5, sub(f, b, mul(f, a, b)))
              : choice == 5 ? apply(f, TERM_SIGMOID, add(f, a, b))
                            : mul(f, apply(f, TERM_ERF, a), b);
  }
  for (int k = layout->n_in; k < layout->n_operands; k++)
    for (int m = 0; m < layout->at[k].dim; m++) {
      expr a = made[random_bits(seed) % n_terms], b = made[random_bits(seed) % n_terms];
      store(f, k - layout->n_in, m,
            m % 3 == 0   ? a
            : m % 3 == 1 ? sub(f, a, mul(f, a, b))
                         : mul_add(f, a, b, times(f, 0.3, b)));
    }
  return f;
}

static kernel_layout random_layout(uint64_t *seed) {
  static const int widths[] = {4, 8, 16, 24, 32, 48, 64, MOST_CHANNELS};
  kernel_layout layout = {.loop = random_bits(seed) % 3, .n_in = 1 + (int)(random_bits(seed) % 12)};
  layout.channels = layout.loop == LOOP_SCALARS ? 1 : widths[random_bits(seed) % COUNT(widths)];
  layout.n_operands = layout.n_in + 1 + (int)(random_bits(seed) % 3);
  for (int k = 0; k < layout.n_operands; k++) {
    bool sums_edges = k >= layout.n_in && layout.loop == LOOP_CENTRES;
    operand_layout *o = &layout.at[k];
    o->per_channel = layout.channels > 1 && (sums_edges || random_bits(seed) % 3);
    o->rows =
        sums_edges ? ROWS_DIRECT : random_bits(seed) % (o->per_channel ? ROWS_BLOCKED : ROWS_BLOCKED + 1);
    o->dim = 1 + (int)(random_bits(seed) % (k % 2 ? MOST_DIM : 3));
    o->spacing = o->rows == ROWS_BLOCKED ? EDGE_BLOCK : o->per_channel ? layout.channels : 1;
    o->stride = o->dim * (o->per_channel ? layout.channels : 1) + (int)(random_bits(seed) % 3);
    o->add =
        k >= layout.n_in && (o->rows == ROWS_UNIFORM || o->rows == ROWS_INDEXED || random_bits(seed) % 2);
  }
  layout.formula =
      random_formula(&layout, 3 + (int)(random_bits(seed) % (random_bits(seed) % 2 ? 10 : 300)), seed);
  return layout;
}

static void random_formulas(void **simd) {
  require_instruction_set(*simd);
  static const int first_edge[CENTRES + 1] = {0, 0, 1, 40, 40, 77, ROWS, ROWS};
  static double found[2][ROWS * MOST_DIM * MOST_CHANNELS];
  for (int row = 0; row < ROWS; row++)
    row_index[row] = row * row % 37;
  for (uint64_t trial = 0; trial < 120; trial++) {
    uint64_t seed = trial;
    const kernel_layout layout = random_layout(&seed);
    kernel_call calls[2];
    for (int way = 0; way < 2; way++) {
      calls[way] = (kernel_call){ROWS, CENTRES, first_edge, {{0}}};
      for (int k = 0; k < layout.n_operands; k++)
        calls[way].at[k] =
            way && k < layout.n_in ? calls[0].at[k] : (operand){values_for(&layout.at[k], k), row_index};
      run_with(way ? *simd : "portable", &layout, &calls[way]);
    }
    for (int k = layout.n_in; k < layout.n_operands; k++) {
      const operand_layout *o = &layout.at[k];
      int n = 0, size = o->dim * (o->per_channel ? layout.channels : 1);
      for (int row = 0; row < (o->rows == ROWS_UNIFORM ? 1 : ROWS); row++)
        for (int c = 0; c < size; c++, n++)
          for (int way = 0; way < 2; way++)
            found[way][n] = row_of(o, calls[way].at[k], row)[o->per_channel ? c : c * o->spacing];
      assert_close(found[1], found[0], n,
                   10 * ROUNDING); /* the interpreter adds up to 14,400 values one by one */
    }
    arena_free(&memory);
  }
}

static void functions_are_accurate(void **simd) {
  require_instruction_set(*simd);
  enum { N = 4096 };
  static const struct {
    term_kind kind;
    double low, high, floor; /* errors are relative to the value, or to `floor` if that is larger */
  } cases[] = {{TERM_EXP, -70, 70, 0},       {TERM_LOG, 1e-20, 1e-19, 0},   {TERM_LOG, 1e-3, 9, 1e-6},
               {TERM_SINE, -2, 2, 1},        {TERM_ERF, -8, 8, 1},          {TERM_SIGMOID, -60, 200, 0},
               {TERM_SOFTPLUS, -60, 200, 0}, {TERM_STEP, -1e-30, 1e-30, 1}, {TERM_FRACTION, 0, 300, 0},
               {TERM_RAMP, -1, 1, 1}};
  static real x[N], y[2][N];
  for (int c = 0; c < COUNT(cases); c++) {
    formula *f = formula_new(&memory);
    store(f, 0, 0, apply(f, cases[c].kind, load(f, 0, 0)));
    const operand_layout row = {ROWS_DIRECT, N, 1, N, true, false, false};
    for (int k = 0; k < N; k++)
      x[k] = (real)(cases[c].low + (cases[c].high - cases[c].low) * k / N);
    for (int way = 0; way < 2; way++)
      run_with(way ? *simd : "portable", &(kernel_layout){f, LOOP_ROWS, N, 1, 2, {row, row}},
               &(kernel_call){.rows = 1, .at = {{x, NULL}, {y[way], NULL}}});
    double worst = 0;
    for (int k = 0; k < N; k++) {
      double expected = y[0][k], error = fabs(y[1][k] - expected);
      if (error != 0)
        worst = isnan(error) ? INFINITY : fmax(worst, error / EPSILON / fmax(fabs(expected), cases[c].floor));
    }
    assert_close(&worst, &(double){0}, 1, 5);
  }
  arena_free(&memory);
}

int main(void) {
  if (FAILED(&memory))
    return 1;
  const struct CMUnitTest tests[] = {WITH_SET(random_formulas, avx2), WITH_SET(random_formulas, avx512),
                                     WITH_SET(functions_are_accurate, avx2),
                                     WITH_SET(functions_are_accurate, avx512)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
