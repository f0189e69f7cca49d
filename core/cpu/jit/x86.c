#include "cpu/jit/x86.h"

#include <string.h>

enum { WIDE = sizeof(real) == 8 };

static void put(assembler *as, uint64_t value, int n_bytes) {
  memcpy(GROW(as->arena, as->bytes, as->size + 8) + as->size, &value, n_bytes);
  as->size += n_bytes;
}

static int bit(int value, int which) {
  return value >= 0 && value >> which & 1;
}

/* ModRM, SIB and displacement. A displacement of one byte counts in `unit`s. */
static void put_operands(assembler *as, int reg, location p, int unit) {
  if (!p.memory) {
    put(as, 0xc0 | (reg & 7) << 3 | (p.reg & 7), 1);
    return;
  }
  bool is_short = p.offset % unit == 0 && p.offset / unit == (int8_t)(p.offset / unit);
  int mode = p.offset == 0 && (p.reg & 7) != RBP ? 0 : is_short ? 1 : 2;
  bool has_sib = p.index != NO_REGISTER || (p.reg & 7) == RSP;
  put(as, mode << 6 | (reg & 7) << 3 | (has_sib ? RSP : p.reg & 7), 1);
  if (has_sib)
    put(as, p.shift << 6 | (p.index == NO_REGISTER ? RSP : p.index & 7) << 3 | (p.reg & 7), 1);
  if (mode)
    put(as, (uint32_t)(mode == 1 ? p.offset / unit : p.offset), mode == 1 ? 1 : 4);
}

static void put_integer(assembler *as, int opcode, int reg, location p) {
  put(as, 0x48 | bit(reg, 3) << 2 | bit(p.index, 3) << 1 | bit(p.reg, 3), 1);
  put(as, opcode, 1);
  put_operands(as, reg, p, 1);
}

void x86_integer(assembler *as, integer_op opcode, int reg, location other) {
  put_integer(as, opcode, reg, other);
}

void x86_with_number(assembler *as, number_op opcode, int reg, int number) {
  bool is_short = number == (int8_t)number;
  put_integer(as, is_short ? 0x83 : 0x81, opcode, in_register(reg));
  put(as, (uint32_t)number, is_short ? 1 : 4);
}

void x86_multiply(assembler *as, int reg, location factor, int number) {
  put_integer(as, 0x69, reg, factor);
  put(as, (uint32_t)number, 4);
}

size_t x86_set(assembler *as, int reg, uint64_t number) {
  put(as, 0x48 | bit(reg, 3), 1);
  put(as, 0xb8 | (reg & 7), 1);
  put(as, number, 8);
  return as->size;
}

size_t x86_jump(assembler *as, condition when, size_t target) {
  put(as, 0x0f | when << 8, 2);
  put(as, (uint32_t)(target - as->size - 4), 4);
  return as->size;
}

void x86_land(assembler *as, size_t jump) {
  memcpy(as->bytes + jump - 4, &(uint32_t){as->size - jump}, 4);
}

static void put_stack(assembler *as, int opcode, int reg) {
  if (reg >= R8)
    put(as, 0x41, 1);
  put(as, opcode | (reg & 7), 1);
}

void x86_push(assembler *as, int reg) {
  put_stack(as, 0x50, reg);
}
void x86_pop(assembler *as, int reg) {
  put_stack(as, 0x58, reg);
}
void x86_return(assembler *as) {
  put(as, 0xc377f8c5, 4);
} /* vzeroupper; ret */

void x86_align(assembler *as) {
  while (as->size % 64)
    put(as, 0xcc, 1);
}

/* `packed` is the 0x66 prefix, and `wide` the W bit. */
static void put_vector(assembler *as, int opcode, bool packed, bool wide, int reg, int first, location p,
                       int unit) {
  int extend_index = p.memory ? bit(p.index, 3) : bit(p.reg, 4), map = opcode >> 8;
  int extensions = !bit(reg, 3) << 7 | !extend_index << 6 | !bit(p.reg, 3) << 5;
  int fields = wide << 7 | (~first & 15) << 3 | packed;
  if (as->avx512) {
    put(as, 0x62 | (extensions | !bit(reg, 4) << 4 | map) << 8 | (fields | 4) << 16, 3);
    put(as, as->vector_bytes / 32 << 5 | p.broadcast << 4 | !bit(first, 4) << 3, 1);
  } else {
    put(as, 0xc4 | (extensions | map) << 8 | (fields | as->vector_bytes / 32 << 2) << 16, 3);
  }
  put(as, opcode & 0xff, 1);
  put_operands(as, reg, p, as->avx512 ? unit : 1);
}

void x86_vector(assembler *as, vector_op opcode, int to, int first, location last) {
  put_vector(as, opcode, WIDE || opcode >> 8 > 1, WIDE, to, first, last,
             last.broadcast ? (int)sizeof(real) : as->vector_bytes);
}

void x86_fetch(assembler *as, int to, location from) {
  if (!from.broadcast) {
    x86_vector(as, V_LOAD, to, 0, from);
    return;
  }
  from.broadcast = false;
  put_vector(as, 0x218 + WIDE, true, WIDE && as->avx512, to, 0, from, sizeof(real));
}

void x86_shift(assembler *as, int to, int from, int bits) {
  put_vector(as, 0x172 + WIDE, true, WIDE, bits > 0 ? 6 : 2, to, in_register(from), 1);
  put(as, bits > 0 ? bits : -bits, 1);
}

void x86_truncate(assembler *as, int to, int from) {
  put_vector(as, 0x308 + WIDE, true, WIDE, to, 0, in_register(from), 1);
  put(as, 0x0b, 1); /* towards zero, without an exception */
}
