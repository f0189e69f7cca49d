#include "cpu/jit/jit.h"
#include "cpu/jit/listing.h"

#include <limits.h>
#include <string.h>

/* What the integer registers hold. RAX is free for any use. */
enum { OPERANDS = RDI, SPILL_BASE = RSI, POOL = RDX, CHANNEL = RCX, ROW = RBX };
static const int row_pointers[] = {R8, R9, R10, R11, R12, R13, R14, R15, RBP},
                 preserved[] = {RBX, RBP, R12, R13, R14, R15};
/* The stack frame: three arguments, then the row pointers that found no register. */
enum { FIRST = 0, END = 8, CENTRE = 16, POINTERS = 24, FRAME = POINTERS + 8 * 2 * MAX_OPERANDS };
/* Bases point this many vectors into their arrays, so that more offsets fit in one signed byte. */
enum { BIAS = 128 };

typedef struct {
  assembler *as;
  arena *memory; /* freed once the kernel is done */
  const kernel_layout *layout;
  constant_pool pool;
  int n_vectors, n_registers;
  bool has_channel_loop;
  int pointer[2 * MAX_OPERANDS]; /* by operand: its register, or NO_REGISTER */
  int spill_bytes;
} compiler;

static location locate(void *user, address at) {
  compiler *c = user;
  if (at.operand == SPILLS)
    return in_memory(SPILL_BASE, at.offset - BIAS * c->as->vector_bytes);
  location p = in_memory(POOL, at.offset - BIAS * c->pool.bytes);
  if (at.operand != CONSTANTS)
    p = in_memory(c->pointer[at.operand], at.offset);
  if (p.reg == NO_REGISTER)
    x86_integer(c->as, X86_LOAD, p.reg = RAX, in_memory(RSP, POINTERS + 8 * at.operand));
  if (at.by_channel && c->has_channel_loop)
    p.index = CHANNEL;
  p.broadcast = at.broadcast;
  return p;
}

/* Points at row ROW of an operand. */
static void point_at_row(compiler *c, int slot, int reg) {
  assembler *as = c->as;
  const operand_layout *o = &c->layout->at[slot];
  const int to = reg == NO_REGISTER ? RAX : reg, size = sizeof(real), at = slot * (int)sizeof(operand);
  c->pointer[slot] = reg;
  if (o->rows == ROWS_DIRECT)
    x86_multiply(as, to, in_register(ROW), o->stride * size);
  if (o->rows == ROWS_INDEXED) {
    x86_integer(as, X86_LOAD, to, in_memory(OPERANDS, at + offsetof(operand, index)));
    x86_integer(as, X86_LOAD_INT32, to, (location){.reg = to, .memory = true, .index = ROW, .shift = 2});
    x86_multiply(as, to, in_register(to), o->stride * size);
  }
  if (o->rows == ROWS_BLOCKED) { /* (row & -EDGE_BLOCK) × (stride - 1) + row */
    x86_integer(as, X86_LOAD, to, in_register(ROW));
    x86_with_number(as, X86_AND_NUMBER, to, -EDGE_BLOCK);
    x86_multiply(as, to, in_register(to), (o->stride - 1) * size);
    x86_integer(as, X86_LEA, to,
                (location){.reg = to, .memory = true, .index = ROW, .shift = __builtin_ctz(size)});
  }
  x86_integer(as, o->rows == ROWS_UNIFORM ? X86_LOAD : X86_ADD, to,
              in_memory(OPERANDS, at + offsetof(operand, base)));
  if (reg == NO_REGISTER)
    x86_integer(as, X86_STORE, RAX, in_memory(RSP, POINTERS + 8 * slot));
}

/* The operands that the body uses most get the registers. */
static void point_at_rows(compiler *c, const listing *body) {
  int uses[2 * MAX_OPERANDS] = {0};
  for (const instruction *i = body->at; i < body->at + body->n; i++)
    if ((i->kind == FETCH || i->kind == STORE) && i->at.operand >= 0)
      uses[i->at.operand]++;
  for (int rank = 0;; rank++) {
    int most = 0;
    for (int slot = 0; slot < COUNT(uses); slot++)
      if (uses[slot] > uses[most])
        most = slot;
    if (!uses[most])
      return;
    uses[most] = 0;
    point_at_row(c, most, rank < COUNT(row_pointers) ? row_pointers[rank] : NO_REGISTER);
  }
}

typedef struct {
  size_t top, skip;
} loop;

static loop begin_rows(compiler *c) {
  x86_integer(c->as, X86_LOAD, ROW, in_memory(RSP, FIRST));
  x86_integer(c->as, X86_CMP, ROW, in_memory(RSP, END));
  size_t skip = x86_jump(c->as, X86_UNLESS_LESS, 0);
  return (loop){c->as->size, skip};
}

static void end_rows(compiler *c, loop rows) {
  x86_with_number(c->as, X86_ADD_NUMBER, ROW, 1);
  x86_integer(c->as, X86_CMP, ROW, in_memory(RSP, END));
  x86_jump(c->as, X86_IF_LESS, rows.top);
  x86_land(c->as, rows.skip);
}

static size_t begin_channels(compiler *c, int copies) {
  if ((c->has_channel_loop = copies < c->n_vectors))
    x86_integer(c->as, X86_SUB, CHANNEL, in_register(CHANNEL));
  return c->as->size;
}

static void end_channels(compiler *c, int copies, size_t top) {
  if (!c->has_channel_loop)
    return;
  x86_with_number(c->as, X86_ADD_NUMBER, CHANNEL, copies * c->as->vector_bytes);
  x86_with_number(c->as, X86_CMP_NUMBER, CHANNEL, c->n_vectors * c->as->vector_bytes);
  x86_jump(c->as, X86_IF_LESS, top);
}

static void encode_body(compiler *c, const listing *body, int n_accumulators) {
  int bytes = assign_registers(c->as, body, n_accumulators, locate, c);
  c->spill_bytes = MAX(c->spill_bytes, bytes);
}

/* Several vectors of channels at once hide latency and share what is broadcast, while registers last. */
static int choose_copies(const compiler *c, const listing *body, int n_accumulators) {
  enum { MOST_COPIES = 4, MOST_INSTRUCTIONS = 2000, FOR_INPUTS = 5 };
  listing single = widen(body, 1, c->as->vector_bytes);
  int live = most_live_values(&single) + n_accumulators, copies = MOST_COPIES;
  while (copies > 1 && (c->n_vectors % copies || copies * live + FOR_INPUTS > c->n_registers ||
                        copies * body->n > MOST_INSTRUCTIONS))
    copies--;
  return copies;
}

static void loop_rows(compiler *c) {
  const kernel_layout *layout = c->layout;
  int n = layout->formula->n_results;
  listing body = select_instructions(c->memory, &c->pool, layout, 0, n, false);
  int copies = choose_copies(c, &body, 0);
  if (copies < c->n_vectors)
    body = select_instructions(c->memory, &c->pool, layout, 0, n, true);
  body = widen(&body, copies, c->as->vector_bytes);

  loop rows = begin_rows(c);
  point_at_rows(c, &body);
  bool has_zero = false;
  for (const instruction *i = body.at; i < body.at + body.n && copies < c->n_vectors; i++) {
    if (i->kind != STORE || i->at.by_channel)
      continue;
    if (!has_zero)
      x86_vector(c->as, V_XOR, 0, 0, in_register(0));
    has_zero = true;
    x86_vector(c->as, V_STORE, 0, 0, locate(c, i->at));
  }
  size_t channels = begin_channels(c, copies);
  encode_body(c, &body, 0);
  end_channels(c, copies, channels);
  end_rows(c, rows);
}

/* Splits the results into passes over the edges so that the fewest terms are evaluated. The pass that
 * starts at result k ends at pass_end[k]. */
static const int *split_into_passes(const compiler *c) {
  enum { LOOP_COST = 16 };
  const formula *f = c->layout->formula;
  int n = f->n_results, most = c->n_registers * 3 / 4 - 1;
  int *cost = NEW(c->memory, int, n + 1), *pass_end = NEW(c->memory, int, n);
  bool *used = NEW(c->memory, bool, f->n_terms);
  for (int first = n - 1; first >= 0; first--) {
    cost[first] = INT_MAX;
    for (int end = first + 1; end <= MIN(n, first + most); end++) {
      int total = LOOP_COST + formula_mark(f, first, end, used) + cost[end];
      if (total < cost[first])
        cost[first] = total, pass_end[first] = end;
    }
  }
  return pass_end;
}

static void store_accumulators(compiler *c, int first, int end, int copies) {
  const kernel_layout *layout = c->layout;
  x86_integer(c->as, X86_LOAD, ROW, in_memory(RSP, CENTRE));
  for (int k = first, last_slot = -1; k < end; k++) {
    const result *r = &layout->formula->results[k];
    int slot = layout->n_in + r->slot, offset = r->component * layout->at[slot].spacing * (int)sizeof(real);
    if (slot != last_slot)
      point_at_row(c, last_slot = slot, row_pointers[0]);
    for (int copy = 0; copy < copies; copy++) {
      int reg = (k - first) * copies + copy;
      location to = locate(c, (address){slot, offset + copy * c->as->vector_bytes, false, true});
      if (layout->at[slot].add)
        x86_vector(c->as, V_ADD, reg, reg, to);
      x86_vector(c->as, V_STORE, reg, 0, to);
    }
  }
}

static void loop_centres(compiler *c) {
  const int *pass_end = split_into_passes(c);
  for (int first = 0; first < c->layout->formula->n_results; first = pass_end[first]) {
    listing body = select_instructions(c->memory, &c->pool, c->layout, first, pass_end[first], false);
    int copies = choose_copies(c, &body, pass_end[first] - first),
        n_accumulators = copies * (pass_end[first] - first);
    body = widen(&body, copies, c->as->vector_bytes);

    size_t channels = begin_channels(c, copies);
    for (int reg = 0; reg < n_accumulators; reg++)
      x86_vector(c->as, V_XOR, reg, reg, in_register(reg));
    loop rows = begin_rows(c);
    point_at_rows(c, &body);
    encode_body(c, &body, n_accumulators);
    end_rows(c, rows);
    store_accumulators(c, first, pass_end[first], copies);
    end_channels(c, copies, channels);
  }
}

static void compile(compiler *c) {
  assembler *as = c->as;
  for (int k = 0; k < COUNT(preserved); k++)
    x86_push(as, preserved[k]);
  x86_with_number(as, X86_ADD_NUMBER, RSP, -FRAME);
  x86_integer(as, X86_STORE, RDX, in_memory(RSP, FIRST));
  x86_integer(as, X86_STORE, RCX, in_memory(RSP, END));
  x86_integer(as, X86_STORE, R8, in_memory(RSP, CENTRE));
  x86_with_number(as, X86_ADD_NUMBER, SPILL_BASE, BIAS * as->vector_bytes);
  size_t pool_field = x86_set(as, POOL, 0) - 8, pool_bytes;

  (c->layout->loop == LOOP_CENTRES ? loop_centres : loop_rows)(c);

  x86_with_number(as, X86_ADD_NUMBER, RSP, FRAME);
  for (int k = COUNT(preserved) - 1; k >= 0; k--)
    x86_pop(as, preserved[k]);
  x86_return(as);
  x86_align(as);
  if (!(pool_bytes = (size_t)c->pool.count * c->pool.bytes))
    return;
  uintptr_t pool =
      (uintptr_t)memcpy(NEW(as->arena, char, pool_bytes), c->pool.values, pool_bytes) + BIAS * c->pool.bytes;
  memcpy(as->bytes + pool_field, &pool, sizeof pool);
}

int jit_compile(assembler *as, const kernel_layout *layout) {
  compiler c = {.as = as,
                .memory = arena_temporary(as->arena),
                .layout = layout,
                .pool.bytes = as->avx512 ? (int)sizeof(real) : as->vector_bytes,
                .n_vectors = layout->channels * (int)sizeof(real) / as->vector_bytes,
                .n_registers = as->avx512 ? 32 : 16};
  compile(&c);
  arena_free(c.memory);
  return c.spill_bytes;
}
