/* From a formula to a listing. */
#include "cpu/jit/listing.h"

static address address_of(const kernel_layout *layout, int slot, int component) {
  const operand_layout *o = &layout->at[slot];
  return (address){slot, component * o->spacing * (int)sizeof(real), !o->per_channel && slot < layout->n_in,
                   o->per_channel};
}

static value fetch(listing *l, address at) {
  return append(l, (instruction){.kind = FETCH, .in = {-1, -1, -1}, .accumulator = -1, .at = at});
}

/* A result that is added to something old costs no addition of its own if the old value starts its sum.
 * Returns the term to add it to: the first of those that only lead, by additions, to this result. */
static expr start_of_sum(const formula *f, const int *uses, expr k) {
  for (;;) {
    const term *t = &f->terms[k];
    if (t->kind != TERM_ADD && t->kind != TERM_SUB)
      return k;
    if (uses[t->a] == 1)
      k = t->a;
    else if (t->kind == TERM_ADD && uses[t->b] == 1)
      k = t->b;
    else
      return k;
  }
}

typedef struct {
  listing *l;
  const kernel_layout *layout;
  int first;
  bool sums_grow;
} selection;

/* Arithmetic on an accumulator stays in it. */
static value combine(listing *l, vector_op opcode, value a, value b) {
  value v = emit(l, opcode, a, b);
  l->at[v].accumulator = MAX(l->at[a].accumulator, l->at[b].accumulator);
  return v;
}

static const operand_layout *output_of(const selection *s, int index) {
  return &s->layout->at[s->layout->n_in + s->layout->formula->results[index].slot];
}

static address result_address(const selection *s, int index) {
  const result *r = &s->layout->formula->results[index];
  return address_of(s->layout, s->layout->n_in + r->slot, r->component);
}

static bool has_old_value(const selection *s, int index) {
  return s->layout->loop == LOOP_CENTRES || (output_of(s, index)->per_channel && output_of(s, index)->add);
}

static value add_old_value(const selection *s, int index, value v) {
  instruction accumulator = {.kind = ACCUMULATOR, .in = {-1, -1, -1}, .accumulator = index - s->first};
  value old =
      s->layout->loop == LOOP_CENTRES ? append(s->l, accumulator) : fetch(s->l, result_address(s, index));
  return combine(s->l, V_ADD, old, v);
}

static void store_result(const selection *s, int index, value v) {
  if (s->layout->loop == LOOP_CENTRES)
    return;
  instruction store = {.kind = STORE, .in = {v, -1, -1}, .accumulator = -1, .at = result_address(s, index)};
  if (!output_of(s, index)->per_channel)
    store.kind = STORE_SUM;
  if (store.kind == STORE_SUM && s->sums_grow)
    store.in[1] = fetch(s->l, store.at);
  append(s->l, store);
}

listing select_instructions(arena *a, constant_pool *pool, const kernel_layout *layout, int first, int end,
                            bool sums_grow) {
  const formula *f = layout->formula;
  listing l = {.arena = a, .pool = pool};
  const selection s = {&l, layout, first, sums_grow};
  int *uses = NEW(a, int, f->n_terms);
  for (int r = first; r < end; r++)
    uses[f->results[r].value]++;
  for (int k = f->n_terms - 1; k >= 0; k--)
    for (int which = 0; uses[k] && which < term_arity(f->terms[k].kind); which++)
      uses[which ? f->terms[k].b : f->terms[k].a]++;

  /* By term, as 1 + a result: the one whose sum it starts, and a chain of those whose value it is. */
  int *starts = NEW(a, int, f->n_terms), *gives = NEW(a, int, f->n_terms), *also_gives = NEW(a, int, end);
  bool *started = NEW(a, bool, end);
  for (int r = first; r < end; r++) {
    expr k = f->results[r].value;
    also_gives[r] = gives[k], gives[k] = 1 + r;
    started[r] =
        has_old_value(&s, r) && uses[k] == 1 && (layout->loop == LOOP_CENTRES || !output_of(&s, r)->aliased);
    if (started[r])
      starts[start_of_sum(f, uses, k)] = 1 + r;
  }

  value *values = NEW(a, value, f->n_terms);
  for (int k = 0; k < f->n_terms; k++) {
    if (!uses[k])
      continue;
    const term *t = &f->terms[k];
    if (t->kind == TERM_CONSTANT)
      values[k] = number(&l, t->value);
    else if (t->kind == TERM_LOAD)
      values[k] = fetch(&l, address_of(layout, t->a, t->b));
    else if (term_arity(t->kind) == 2)
      values[k] = combine(&l,
                          t->kind == TERM_ADD   ? V_ADD
                          : t->kind == TERM_SUB ? V_SUB
                                                : V_MUL,
                          values[t->a], values[t->b]);
    else
      values[k] = emit_function(&l, t->kind, values[t->a]);
    if (starts[k])
      values[k] = add_old_value(&s, starts[k] - 1, values[k]);
    for (int r = gives[k] - 1; r >= 0; r = also_gives[r] - 1)
      store_result(&s, r, has_old_value(&s, r) && !started[r] ? add_old_value(&s, r, values[k]) : values[k]);
  }
  return l;
}

static int *count_uses(const listing *l) {
  int *uses = NEW(l->arena, int, l->n);
  for (const instruction *i = l->at; i < l->at + l->n; i++)
    for (int k = 0; k < 3 && i->in[k] >= 0; k++)
      uses[i->in[k]]++;
  return uses;
}

static void fuse(listing *l) {
  const int *uses = count_uses(l);
  for (instruction *i = l->at; i < l->at + l->n; i++) {
    if (i->kind != ARITHMETIC || (i->opcode != V_ADD && i->opcode != V_SUB))
      continue;
    int side = -1;
    for (int k = 0; k < 2; k++) {
      const instruction *product = &l->at[i->in[k]];
      if (product->kind == ARITHMETIC && product->opcode == V_MUL && uses[i->in[k]] == 1 &&
          (side < 0 || i->in[k] > i->in[side]))
        side = k;
    }
    if (side < 0)
      continue;
    instruction *product = &l->at[i->in[side]];
    i->opcode = i->opcode == V_ADD ? V_FMADD : side ? V_FNMADD : V_FMSUB;
    i->in[2] = i->in[!side], i->in[0] = product->in[0], i->in[1] = product->in[1];
    *product = (instruction){.kind = NOTHING, .in = {-1, -1, -1}, .accumulator = -1};
  }
}

listing widen(const listing *l, int copies, int vector_bytes) {
  listing wide = {.arena = l->arena, .pool = l->pool};
  /* By value: its first copy, and 1 if the others follow it or 0 if it is the same in all channels. */
  value *first = NEW(l->arena, value, l->n), *varies = NEW(l->arena, value, l->n);
  for (value v = 0; v < l->n; v++) {
    const instruction *i = &l->at[v];
    if (i->kind == STORE_SUM) {
      value sum = i->in[1] < 0 ? -1 : first[i->in[1]];
      for (int copy = 0; copy < copies; copy++) {
        value part = first[i->in[0]] + copy * varies[i->in[0]];
        sum = sum < 0 ? part : emit(&wide, V_ADD, sum, part);
      }
      append(&wide, (instruction){.kind = STORE, .in = {sum, -1, -1}, .accumulator = -1, .at = i->at});
      continue;
    }
    first[v] = wide.n;
    varies[v] = i->at.by_channel || i->accumulator >= 0;
    for (int k = 0; k < 3 && i->in[k] >= 0; k++)
      varies[v] |= varies[i->in[k]];
    for (int copy = 0; copy < (varies[v] ? copies : 1); copy++) {
      instruction next = *i;
      for (int k = 0; k < 3 && i->in[k] >= 0; k++)
        next.in[k] = first[i->in[k]] + copy * varies[i->in[k]];
      if (i->at.by_channel)
        next.at.offset += copy * vector_bytes;
      if (i->accumulator >= 0)
        next.accumulator = i->accumulator * copies + copy;
      append(&wide, next);
    }
  }
  fuse(&wide);
  return wide;
}

/* What lies in memory anyway does not count. */
int most_live_values(const listing *l) {
  int *uses = count_uses(l), live = 0, most = 0;
  for (value v = 0; v < l->n; v++) {
    const instruction *i = &l->at[v];
    for (int k = 0; k < 3 && i->in[k] >= 0; k++)
      live -= --uses[i->in[k]] == 0 && l->at[i->in[k]].kind != FETCH && l->at[i->in[k]].accumulator < 0;
    live += uses[v] && i->kind != FETCH && i->accumulator < 0;
    most = MAX(most, live);
  }
  return most;
}
