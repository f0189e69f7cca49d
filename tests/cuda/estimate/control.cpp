// The instructions that concern a warp as a whole: branches, barriers, votes and shuffles.
#include "traffic.h"

#include <algorithm>

namespace {

using m = modifier;

int first_lane(lane_mask mask) {
  return __builtin_ctz(mask);
}

// ---- Branches. Lanes that part stay apart until a barrier joins them. ----

// Those of the running lanes leave for a path of their own.
void send(warp &w, lane_mask members, path to) {
  to.members = members;
  w.running.members &= ~members;
  if (members)
    w.others.push_back(to);
}

void jump(warp &w, lane_mask members, size_t target) {
  if (members == w.running.members)
    w.running.next = target;
  else
    send(w, members, {.next = target});
}

// BRA.DIV takes all lanes to a slower way of shuffling, unless those of a mask are all active.
void branch(warp &w, const instruction &in) {
  const size_t target = in.operands.back().number;
  if (!in.has(m::DIV))
    return jump(w, w.active & (in.sets.empty() ? ~0u : read_predicate(w, in.sets[0])), target);
  const lane_mask needed = in.operands.size() > 1 ? read_integer(w, in.operands[0])[0] : ~0u;
  if (((needed & w.alive) | w.running.members) & ~w.active)
    w.running.next = target;
}

// Each lane goes to its own number of bytes after `origin`.
void jump_by_register(warp &w, const operand &o, int64_t origin) {
  const auto offsets = read_word(w, o);
  lane_mask left = w.active;
  while (left) {
    const uint32_t offset = offsets[first_lane(left)];
    const lane_mask same = left & lanes_where([&](int k) { return offsets[k] == offset; });
    jump(w, same, (origin + int32_t(offset)) / INSTRUCTION_BYTES);
    left &= ~same;
  }
}

void branch_indirectly(warp &w, const instruction &in) {
  jump_by_register(w, in.operands[0], w.running.next * INSTRUCTION_BYTES + in.operands[1].number);
}

void return_from_call(warp &w, const instruction &in) {
  jump_by_register(w, in.operands[0], 0);
}

void end_lanes(warp &w, const instruction &in) {
  const lane_mask ended = w.active & read_test(w, in, 0, ~0u);
  w.alive &= ~ended;
  w.running.members &= ~ended;
}

// ---- Barriers ----

int barrier_of(const instruction &in) {
  return atoi(in.operands[0].name.c_str() + 1);
}

void enter_barrier(warp &w, const instruction &in) {
  w.barriers[barrier_of(in)] = w.active;
}

void leave_barrier(warp &w, const instruction &in) {
  w.barriers[barrier_of(in)] &= ~(w.active & (in.sets.empty() ? ~0u : read_predicate(w, in.sets[0])));
}

void await_barrier(warp &w, const instruction &in) {
  if (w.barriers[barrier_of(in)] & w.alive & ~w.active)
    send(w, w.active, {.next = w.running.next, .barrier = barrier_of(in)});
}

void await_lanes(warp &w, const instruction &in) {
  lane_mask awaited = ~0u;
  if (!in.has(m::ALL)) {
    const auto masks = read_word(w, in.operands[0]);
    awaited = 0;
    for (int lane : members_of{w.active})
      awaited |= masks[lane];
  }
  if (awaited & w.alive & ~w.active)
    send(w, w.active, {.next = w.running.next, .awaited = awaited});
}

void await_block(warp &w, const instruction &in) {
  if (in.text.find("BAR.SYNC") == std::string::npos || in.operands.size() > 1)
    give_up("the interpreter has no barrier but __syncthreads(): " + in.text);
  if (w.active == w.alive)
    w.awaits_block = true;
  else // the lanes meet, and try again
    send(w, w.active, {.next = w.running.next - 1, .awaited = ~0u});
}

void do_nothing(warp &, const instruction &) {
}

// ---- Between lanes ----

// SHFL result, value, lane, bounds; as PTX defines shfl.sync.
void shuffle(warp &w, const instruction &in) {
  const auto values = read_word(w, in.operands[1]);
  const auto given = read_word(w, in.operands[2]);
  const auto bounds = read_word(w, in.operands[3]);
  const auto source = map_lanes([&](int k) {
    const int b = given[k] % LANES;
    const int segment = (bounds[k] >> 8) % LANES;
    const int last = (k & segment) | (bounds[k] % LANES & ~segment);
    if (in.has(m::UP))
      return k - b >= last ? k - b : -1;
    int lane = in.has(m::DOWN) ? k + b : k ^ b;
    if (in.has(m::IDX))
      lane = (k & segment) | (b & ~segment);
    return lane <= last ? lane : -1;
  });
  write(w, in.operands[0], [&](int k) { return values[source[k] < 0 ? k : source[k]]; });
  write_set(w, in, 0, [&](int k) { return source[k] >= 0; });
  counted.shuffles++;
  counted.l1_bytes += LINE_BYTES;
}

// VOTE [ballot,] verdict, vote
void vote(warp &w, const instruction &in) {
  const lane_mask ballot = w.active & read_test(w, in, 1);
  const bool verdict = in.has(m::ALL) ? ballot == w.active : ballot != 0;
  if (!in.operands.empty())
    write(w, in.operands[0], [&](int) { return ballot; });
  write_predicate(w, in.tests[0], verdict ? ~0u : 0);
}

void match(warp &w, const instruction &in) {
  const auto x = read_word(w, in.operands[1]);
  write(w, in.operands[0],
        [&](int k) { return w.active & lanes_where([&](int j) { return x[j] == x[k]; }); });
}

void reduce(warp &w, const instruction &in) {
  const auto words = read_word(w, in.operands[1]);
  const auto x = map_lanes([&](int k) { return in.has(m::S32) ? int64_t(int32_t(words[k])) : words[k]; });
  int64_t result = x[first_lane(w.active)];
  for (int lane : members_of{w.active & (w.active - 1)}) {
    if (in.has(m::MIN))
      result = std::min(result, x[lane]);
    else if (in.has(m::MAX))
      result = std::max(result, x[lane]);
    else if (in.has(m::OR))
      result |= x[lane];
    else if (in.has(m::SUM))
      result += x[lane];
    else
      result &= x[lane];
  }
  write(w, in.operands[0], [&](int) { return uint32_t(result); });
}

// The predicate marks the lanes whose value is not the one taken.
void make_uniform(warp &w, const instruction &in) {
  const auto x = read_word(w, in.operands[1]);
  const uint32_t taken = x[first_lane(w.active)];
  write(w, in.operands[0], [&](int) { return taken; });
  write_set(w, in, 0, [&](int k) { return x[k] != taken; });
}

// ---- Special registers ----

void read_special(warp &w, const instruction &in) {
  const std::string &name = in.operands[1].name;
  const operand &result = in.operands[0];
  const triple &size = w.owner->launch->block_size;
  const int axis = name.back() - 'X';
  const std::string vector = name.substr(0, name.find('.'));
  if (vector == "SR_TID") {
    const triple strides = {1, size[0], size[0] * size[1]};
    write(w, result, [&](int k) { return (w.first_thread + k) / strides[axis] % size[axis]; });
  } else if (vector == "SR_CTAID") {
    write(w, result, [&](int) { return w.owner->index[axis]; });
  } else if (name == "SR_LANEID") {
    write(w, result, [](int k) { return k; });
  } else if (name == "SR_LTMASK") {
    write(w, result, [](int k) { return (1u << k) - 1; });
  } else if (name == "SR_CgaCtaId") { // the block's place in its cluster
    write(w, result, [](int) { return 0; });
  } else if (name == "SRZ") {
    write(w, result, [](int) { return uint64_t(0); });
  } else {
    give_up("the interpreter lacks this special register: " + in.text);
  }
}

} // namespace

const operation_table control_operations = {
    {"BRA", branch},
    {"CALL", branch},
    {"BRX", branch_indirectly},
    {"BRXU", branch_indirectly},
    {"RET", return_from_call},
    {"EXIT", end_lanes},
    {"BSSY", enter_barrier},
    {"BREAK", leave_barrier},
    {"BSYNC", await_barrier},
    {"WARPSYNC", await_lanes},
    {"BAR", await_block},
    {"NOP", do_nothing},
    {"YIELD", do_nothing},
    {"ENDCOLLECTIVE", do_nothing},
    {"DEPBAR", do_nothing},
    {"LDGDEPBAR", do_nothing},
    {"MEMBAR", do_nothing},
    {"ERRBAR", do_nothing},
    {"CGAERRBAR", do_nothing},
    {"CCTL", do_nothing},
    {"SHFL", shuffle},
    {"VOTE", vote},
    {"VOTEU", vote},
    {"MATCH", match},
    {"REDUX", reduce},
    {"R2UR", make_uniform},
    {"S2R", read_special},
    {"S2UR", read_special},
    {"CS2R", read_special},
};
