/* The state of a warp that runs SASS, and how instructions read and write it. */
#pragma once
#include "sass.h"

#include <array>
#include <cstring>

constexpr int LANES = 32;
using lane_mask = uint32_t;
template <class type> using lanes = std::array<type, LANES>;
using triple = std::array<unsigned, 3>;

/* What the blocks of a launch share. */
struct grid {
  triple size, block_size;
  std::vector<std::string> constants; /* by bank */
};

struct block {
  const grid *launch;
  triple index;
  uint32_t serial; /* no other block of any launch has the same */
  std::vector<char> shared;
};

/* Lanes that are at one instruction together. */
struct path {
  size_t next;
  lane_mask members;
  lane_mask awaited = 0; /* they go on when these have come there too, or ended */
  int barrier = -1;      /* or when those of this convergence barrier have */
};

struct warp {
  alignas(64) lanes<uint32_t> registers[N_REGISTERS];
  lane_mask predicates[N_PREDICATES];
  lane_mask barriers[N_BARRIERS]; /* the lanes that are to meet again at each */
  const block *owner;
  unsigned first_thread;
  lane_mask alive;
  path running;     /* without members if another must be chosen */
  lane_mask active; /* those of its members that pass the instruction's guard */
  std::vector<path> others;
  bool awaits_block;
  std::vector<char> local; /* each lane's stack in turn */
};

enum { STACK_BYTES = 1 << 14 };

/* arithmetic.cpp, memory.cpp and control.cpp each list their opcodes. */
using operation_table = std::map<std::string, operation>;
extern const operation_table arithmetic_operations, memory_operations, control_operations;
operation find_operation(const std::string &opcode);

/* multiprocessor.cpp. `arguments` is the kernel's one parameter, which the plan copies. */
struct launch_plan {
  const kernel *code;
  grid launch;
  size_t warps, shared_bytes; /* of a block */
  size_t resident_blocks;
};
launch_plan plan_launch(const kernel &k, triple size, triple block_size, size_t dynamic_shared,
                        const void *arguments);
void run_kernel(const launch_plan &plan);

/* The lanes of a mask, for a range-based loop. */
struct members_of {
  lane_mask left;

  members_of begin() const {
    return *this;
  }
  members_of end() const {
    return {0};
  }
  bool operator!=(members_of other) const {
    return left != other.left;
  }
  int operator*() const {
    return __builtin_ctz(left);
  }
  void operator++() {
    left &= left - 1;
  }
};

template <class to, class from> to bits_as(from x) {
  return __builtin_bit_cast(to, x);
}

/* These loops have no branches, so that the host's compiler vectorises them. */
#define INLINE inline __attribute__((always_inline))

template <class function> INLINE constexpr auto map_lanes(function f) {
  lanes<decltype(f(0))> result = {};
  for (int lane = 0; lane < LANES; lane++)
    result[lane] = f(lane);
  return result;
}

constexpr lanes<lane_mask> LANE_BITS = map_lanes([](int lane) { return 1u << lane; });

template <class function> INLINE lane_mask lanes_where(function holds) {
  lane_mask mask = 0;
  for (int lane = 0; lane < LANES; lane++)
    mask |= -lane_mask(holds(lane)) & LANE_BITS[lane];
  return mask;
}

INLINE bool has_lane(lane_mask mask, int lane) {
  return mask & LANE_BITS[lane];
}

/* a in the lanes of the mask, and b in the others. */
INLINE lanes<uint32_t> choose(lane_mask mask, const lanes<uint32_t> &a, const lanes<uint32_t> &b) {
  return map_lanes([&](int k) { return b[k] ^ ((a[k] ^ b[k]) & -uint32_t(has_lane(mask, k))); });
}

/* ---- Reading ---- */

/* The operand's word, or the one `word` places after it, without its sign. */
INLINE lanes<uint32_t> read_word(const warp &w, const operand &o, int word = 0) {
  if (o.kind == form::in_register)
    return w.registers[o.index == RZ ? RZ : o.index + word];
  uint32_t value = o.number >> 32 * word;
  if (o.kind == form::constant)
    memcpy(&value, &w.owner->launch->constants[o.bank][o.number + word * sizeof value], sizeof value);
  return map_lanes([&](int) { return value; });
}

INLINE lanes<uint64_t> read_pair(const warp &w, const operand &o) {
  const auto low = read_word(w, o, 0);
  const auto high = read_word(w, o, 1);
  return map_lanes([&](int k) { return uint64_t(high[k]) << 32 | low[k]; });
}

/* As a term of a sum. -x is ~x + 1, whose carry counts. */
INLINE uint64_t term(uint32_t x, const operand &o) {
  return uint64_t(x ^ -uint32_t(o.negated | o.inverted)) + o.negated;
}

INLINE lanes<uint32_t> read_integer(const warp &w, const operand &o) {
  const auto x = read_word(w, o);
  return map_lanes([&](int k) { return uint32_t(term(x[k], o)); });
}

INLINE lane_mask read_predicate(const warp &w, predicate p) {
  return p.inverted ? ~w.predicates[p.index] : w.predicates[p.index];
}

/* The instruction's k-th trailing predicate, or `otherwise` if it has none. */
INLINE lane_mask read_test(const warp &w, const instruction &in, size_t k, lane_mask otherwise = 0) {
  return k < in.tests.size() ? read_predicate(w, in.tests[k]) : otherwise;
}

/* ---- Writing, in the active lanes ---- */

INLINE void write_word(warp &w, const operand &o, const lanes<uint32_t> &values, int word = 0) {
  if (o.index == RZ)
    return;
  lanes<uint32_t> &to = w.registers[o.index + word];
  const lane_mask mask = o.index >= FIRST_UNIFORM ? ~0u : w.active;
  to = choose(mask, values, to);
}

/* Gives the register `o`, or the pair that starts there, the value f(lane). */
template <class function> INLINE void write(warp &w, const operand &o, function f) {
  const auto values = map_lanes(f);
  if constexpr (sizeof values[0] == sizeof(uint32_t)) {
    write_word(w, o, bits_as<lanes<uint32_t>>(values));
  } else {
    write_word(w, o, map_lanes([&](int k) { return uint32_t(bits_as<uint64_t>(values[k])); }), 0);
    write_word(w, o, map_lanes([&](int k) { return uint32_t(bits_as<uint64_t>(values[k]) >> 32); }), 1);
  }
}

INLINE void write_predicate(warp &w, predicate p, lane_mask values) {
  const lane_mask mask = p.index >= FIRST_UNIFORM_PREDICATE ? ~0u : w.active;
  if (p.index != PT)
    w.predicates[p.index] = (w.predicates[p.index] & ~mask) | (values & mask);
}

/* Gives the instruction's k-th leading predicate, if it has one, the value holds(lane). */
template <class function> INLINE void write_set(warp &w, const instruction &in, size_t k, function holds) {
  if (k < in.sets.size() && in.sets[k].index != PT)
    write_predicate(w, in.sets[k], lanes_where(holds));
}
