/* Gives a listing registers and encodes it. When registers run out, the value that is needed last goes
 * (Belady's rule); one that also lies in memory goes sooner, since that costs no store. */
#include "cpu/jit/listing.h"

#include <limits.h>

enum { MAX_REGISTERS = 32, NEVER = INT_MAX / 4 };

typedef struct {
  int reg; /* or -1 */
  int next_use;
  bool has_home;
  address home;
} value_state;

typedef struct {
  assembler *as;
  const listing *l;
  locator locate;
  void *user;
  int now, first_register, n_registers;
  value_state *values;
  int (*use_after)[3]; /* by instruction and input */
  value holder[MAX_REGISTERS];
  uint32_t pinned;
  int spill_bytes, *free_slots, n_free_slots;
} allocator;

static location home_of(const allocator *a, value v) {
  return a->locate(a->user, a->values[v].home);
}
static int reluctance(const allocator *a, value v) {
  return (a->values[v].next_use - a->now) * (a->values[v].has_home ? 2 : 1);
}

/* A free register, or else the one that is cheapest to lose. */
static int spare_register(const allocator *a) {
  int best = -1;
  for (int reg = a->first_register; reg < a->n_registers; reg++) {
    if (a->pinned >> reg & 1)
      continue;
    if (a->holder[reg] < 0)
      return reg;
    if (best < 0 || reluctance(a, a->holder[reg]) > reluctance(a, a->holder[best]))
      best = reg;
  }
  return best;
}

static int take_register(allocator *a) {
  int reg = spare_register(a);
  a->pinned |= 1u << reg;
  if (a->holder[reg] < 0)
    return reg;
  value_state *old = &a->values[a->holder[reg]];
  if (!old->has_home) {
    int offset = a->n_free_slots ? a->free_slots[--a->n_free_slots]
                                 : (a->spill_bytes += a->as->vector_bytes) - a->as->vector_bytes;
    old->has_home = true;
    old->home = (address){.operand = SPILLS, .offset = offset};
    x86_vector(a->as, V_STORE, reg, 0, home_of(a, a->holder[reg]));
  }
  old->reg = a->holder[reg] = -1;
  return reg;
}

static void hold(allocator *a, value v, int reg) {
  a->holder[a->values[v].reg = reg] = v;
}

static void bring_to_register(allocator *a, value v) {
  if (a->values[v].reg >= 0)
    return;
  hold(a, v, take_register(a));
  x86_fetch(a->as, a->values[v].reg, home_of(a, v));
}

static location location_of(const allocator *a, value v) {
  return a->values[v].reg >= 0 ? in_register(a->values[v].reg) : home_of(a, v);
}

static int count_inputs(const instruction *i) {
  return (i->in[0] >= 0) + (i->in[1] >= 0) + (i->in[2] >= 0);
}

/* The input that is best left in memory, or -1. Only the last may be, unless they can change places. */
static int choose_memory_input(const allocator *a, const instruction *i) {
  int n = count_inputs(i), best = -1;
  if (i->kind != ARITHMETIC)
    return -1;
  bool commutes = n == 3 || i->opcode == V_ADD || i->opcode == V_MUL || i->opcode == V_XOR;
  for (int k = commutes ? 0 : n - 1; k < n; k++) {
    const value_state *v = &a->values[i->in[k]];
    bool repeats = i->in[k] == i->in[(k + 1) % 3] || i->in[k] == i->in[(k + 2) % 3];
    if (v->reg >= 0 || repeats || (v->home.broadcast && !a->as->avx512))
      continue;
    if (best < 0 || v->next_use > a->values[i->in[best]].next_use)
      best = k;
  }
  if (best < 0 || a->values[i->in[best]].next_use == NEVER)
    return best;
  value rival = a->holder[spare_register(a)];
  return rival < 0 || reluctance(a, rival) > 2 * reluctance(a, i->in[best]) ? -1 : best;
}

static bool dies(const allocator *a, value v) {
  return a->values[v].reg >= a->first_register && a->values[v].next_use == NEVER;
}

static void release_inputs(allocator *a, const instruction *i) {
  for (int k = 0; k < count_inputs(i); k++) {
    value_state *v = &a->values[i->in[k]];
    if (v->next_use != NEVER)
      continue;
    if (v->reg >= 0)
      a->holder[v->reg] = -1;
    if (v->has_home && v->home.operand == SPILLS)
      a->free_slots[a->n_free_slots++] = v->home.offset;
    *v = (value_state){.reg = -1};
  }
}

/* A fused multiply-add overwrites one of its inputs. Returns that register. */
static int encode_fused(allocator *a, const instruction *i) {
  value x = i->in[0], y = i->in[1], addend = i->in[2];
  if (a->values[x].reg < 0 || (a->values[y].reg >= 0 && dies(a, y)))
    x = i->in[1], y = i->in[0];
  int x_reg = a->values[x].reg, to = a->values[addend].reg;
  if (i->accumulator < 0 && !dies(a, addend) && dies(a, x)) {
    if (a->values[y].reg < 0)
      x86_vector(a->as, i->opcode, x_reg, to, home_of(a, y));
    else
      x86_vector(a->as, i->opcode + V_FMA_213, x_reg, a->values[y].reg, location_of(a, addend));
    return x_reg;
  }
  if (i->accumulator < 0 && !dies(a, addend)) {
    to = take_register(a);
    x86_fetch(a->as, to, location_of(a, addend));
  }
  x86_vector(a->as, i->opcode + V_FMA_231, to, x_reg, location_of(a, y));
  return to;
}

static int encode_plain(allocator *a, const instruction *i) {
  int n = count_inputs(i), to = i->accumulator;
  value first = i->in[0], last = i->in[n - 1];
  if (n == 2 && a->values[first].reg < 0)
    first = last, last = i->in[0];
  if (to < 0)
    to = dies(a, first) ? a->values[first].reg : dies(a, last) ? a->values[last].reg : take_register(a);
  if (i->kind == SHIFT)
    x86_shift(a->as, to, a->values[first].reg, i->bits);
  else if (i->kind == TRUNCATE)
    x86_truncate(a->as, to, a->values[first].reg);
  else
    x86_vector(a->as, i->opcode, to, n == 2 ? a->values[first].reg : 0, location_of(a, last));
  return to;
}

static void encode(allocator *a, const instruction *i) {
  int n = count_inputs(i), to = -1;
  a->pinned = 0;
  for (int k = 0; k < n; k++) {
    value_state *v = &a->values[i->in[k]];
    if (v->reg >= 0)
      a->pinned |= 1u << v->reg;
    v->next_use = a->use_after[a->now][k];
  }
  int in_memory = choose_memory_input(a, i);
  for (int k = 0; k < n; k++)
    if (k != in_memory)
      bring_to_register(a, i->in[k]);
  if (i->kind == STORE)
    x86_vector(a->as, V_STORE, a->values[i->in[0]].reg, 0, a->locate(a->user, i->at));
  else
    to = n == 3 ? encode_fused(a, i) : encode_plain(a, i);
  release_inputs(a, i);
  if (to >= 0)
    hold(a, a->now, to);
}

int assign_registers(assembler *as, const listing *l, int n_accumulators, locator locate, void *user) {
  allocator a = {.as = as,
                 .l = l,
                 .locate = locate,
                 .user = user,
                 .first_register = n_accumulators,
                 .n_registers = as->avx512 ? 32 : 16,
                 .values = NEW(l->arena, value_state, l->n),
                 .use_after = arena_alloc(l->arena, l->n, sizeof *a.use_after),
                 .free_slots = NEW(l->arena, int, l->n)};
  for (int reg = 0; reg < MAX_REGISTERS; reg++)
    a.holder[reg] = -1;
  for (value v = 0; v < l->n; v++) {
    const instruction *i = &l->at[v];
    a.values[v] = (value_state){i->kind == ACCUMULATOR ? i->accumulator : -1, NEVER, i->kind == FETCH, i->at};
  }
  for (int now = l->n - 1; now >= 0; now--) {
    const instruction *i = &l->at[now];
    for (int k = 0; k < count_inputs(i); k++)
      a.use_after[now][k] = a.values[i->in[k]].next_use;
    for (int k = 0; k < count_inputs(i); k++)
      a.values[i->in[k]].next_use = now;
  }
  for (a.now = 0; a.now < l->n; a.now++)
    if (l->at[a.now].kind > NOTHING)
      encode(&a, &l->at[a.now]);
  return a.spill_bytes;
}
