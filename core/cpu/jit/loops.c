/* Arranges a kernel's loops. Most kernels take row after row, and go through the channels of each. One that
 * sums edges onto their centre has the rows innermost instead, so that its sums stay in registers. */
#include "cpu/jit/jit.h"
#include "cpu/jit/listing.h"

#include <limits.h>

typedef struct {
  frame frame;
  arena *memory; /* freed once the kernel is done */
  const kernel_layout *layout;
  int vector_bytes;
  int n_vectors;   /* that the channels fill */
  int n_registers; /* for vectors */
  int spill_bytes;
} compiler;

/* The operands that the body uses most get the fastest pointers. */
static void point_at_rows(compiler *c, const listing *body) {
  int uses[2 * MAX_OPERANDS] = {0};
  for (const instruction *i = body->at; i < body->at + body->n; i++)
    if ((i->kind == FETCH || i->kind == STORE) && i->at.operand != CONSTANTS)
      uses[i->at.operand]++;
  for (int rank = 0; rank < c->layout->n_operands; rank++) {
    int most_used = 0;
    for (int slot = 0; slot < c->layout->n_operands; slot++)
      if (uses[slot] > uses[most_used])
        most_used = slot;
    if (!uses[most_used])
      break;
    uses[most_used] = 0;
    point_at_row(&c->frame, most_used, rank);
  }
}

static void encode_body(compiler *c, const listing *body, int n_accumulators) {
  const int bytes = encode_listing(&c->frame, body, n_accumulators);
  c->spill_bytes = MAX(c->spill_bytes, bytes);
}

/* How many vectors of channels to take at once: as many as the registers hold and the code's size allows. */
static int choose_copies(const compiler *c, const listing *body, int n_accumulators) {
  enum { MOST_COPIES = 4, MOST_INSTRUCTIONS = 2000, REGISTERS_FOR_INPUTS = 5 };
  const listing single = unroll(body, 1, c->vector_bytes);
  const int registers_a_copy = most_live_values(&single) + n_accumulators;
  for (int copies = MOST_COPIES; copies > 1; copies--) {
    const bool fits = copies * registers_a_copy + REGISTERS_FOR_INPUTS <= c->n_registers;
    if (c->n_vectors % copies == 0 && fits && copies * body->n <= MOST_INSTRUCTIONS)
      return copies;
  }
  return 1;
}

/* ---- Rows outermost ---- */

static void zero_sums_over_channels(compiler *c, const listing *body) {
  enum { ZERO = 0 }; /* any register, since none is in use yet */
  bool has_zero = false;
  for (const instruction *i = body->at; i < body->at + body->n; i++) {
    if (i->kind != STORE || i->at.by_channel)
      continue;
    if (!has_zero)
      zero_register(&c->frame, ZERO);
    has_zero = true;
    store_register(&c->frame, ZERO, i->at, false);
  }
}

static void compile_rows(compiler *c) {
  selection all = {.layout = c->layout, .end = c->layout->formula->n_results};
  listing single = select_instructions(c->memory, &c->frame.pool, all);
  const int copies = choose_copies(c, &single, 0);
  all.sums_grow = copies < c->n_vectors;
  if (all.sums_grow)
    single = select_instructions(c->memory, &c->frame.pool, all);
  const listing body = unroll(&single, copies, c->vector_bytes);

  const row_loop rows = begin_rows(&c->frame);
  point_at_rows(c, &body);
  if (all.sums_grow) {
    zero_sums_over_channels(c, &body);
    const size_t top = begin_channels(&c->frame);
    encode_body(c, &body, 0);
    end_channels(&c->frame, top, copies * c->vector_bytes, c->n_vectors * c->vector_bytes);
  } else {
    encode_body(c, &body, 0);
  }
  end_rows(&c->frame, rows);
}

/* ---- Sums onto centres ---- */

/* Each result needs an accumulator, so many results take several passes over the edges. This finds the split
 * that evaluates the fewest terms. The pass that starts at result k ends at pass_end[k]. */
static const int *split_into_passes(const compiler *c) {
  enum { PASS_COST = 16 }; /* of the loop itself, in terms */
  const formula *f = c->layout->formula;
  const int n = f->n_results;
  const int most_accumulators = c->n_registers * 3 / 4 - 1;
  int *least_cost = NEW(c->memory, int, n + 1); /* of the results from k on */
  int *pass_end = NEW(c->memory, int, n);
  bool *used = NEW(c->memory, bool, f->n_terms);
  for (int first = n - 1; first >= 0; first--) {
    least_cost[first] = INT_MAX;
    for (int end = first + 1; end <= MIN(n, first + most_accumulators); end++) {
      const int cost = PASS_COST + formula_mark(f, first, end, used) + least_cost[end];
      if (cost < least_cost[first]) {
        least_cost[first] = cost;
        pass_end[first] = end;
      }
    }
  }
  return pass_end;
}

static void store_accumulators(compiler *c, selection pass, int copies) {
  go_to_centre(&c->frame);
  for (int k = pass.first; k < pass.end; k++) {
    address to = result_address(c->layout, k);
    if (k == pass.first || to.operand != result_address(c->layout, k - 1).operand)
      point_at_row(&c->frame, to.operand, 0);
    for (int copy = 0; copy < copies; copy++) {
      store_register(&c->frame, (k - pass.first) * copies + copy, to, c->layout->at[to.operand].add);
      to.offset += c->vector_bytes;
    }
  }
}

static void sum_edges(compiler *c, selection pass, const listing *body, int copies) {
  const int n_accumulators = copies * (pass.end - pass.first);
  for (int reg = 0; reg < n_accumulators; reg++)
    zero_register(&c->frame, reg);
  const row_loop rows = begin_rows(&c->frame);
  point_at_rows(c, body);
  encode_body(c, body, n_accumulators);
  end_rows(&c->frame, rows);
  store_accumulators(c, pass, copies);
}

static void compile_centres(compiler *c) {
  const int *pass_end = split_into_passes(c);
  for (int first = 0; first < c->layout->formula->n_results; first = pass_end[first]) {
    const selection pass = {.layout = c->layout, .first = first, .end = pass_end[first]};
    const listing single = select_instructions(c->memory, &c->frame.pool, pass);
    const int copies = choose_copies(c, &single, pass.end - pass.first);
    const listing body = unroll(&single, copies, c->vector_bytes);
    if (copies < c->n_vectors) {
      const size_t top = begin_channels(&c->frame);
      sum_edges(c, pass, &body, copies);
      end_channels(&c->frame, top, copies * c->vector_bytes, c->n_vectors * c->vector_bytes);
    } else {
      sum_edges(c, pass, &body, copies);
    }
  }
}

int jit_compile(assembler *as, const kernel_layout *layout) {
  compiler c = {.frame = begin_kernel(as, layout),
                .memory = arena_temporary(as->arena),
                .layout = layout,
                .vector_bytes = as->vector_bytes,
                .n_vectors = layout->channels * (int)sizeof(real) / as->vector_bytes,
                .n_registers = count_vector_registers(as)};
  if (layout->loop == LOOP_CENTRES)
    compile_centres(&c);
  else
    compile_rows(&c);
  end_kernel(&c.frame);
  arena_free(c.memory);
  return c.spill_bytes;
}
