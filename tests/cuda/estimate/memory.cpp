// The instructions that load and store. The emulated device's memory is the host's, at the same addresses.
#include "traffic.h"

#include <algorithm>

namespace {

using m = modifier;

lanes<uint64_t> addresses_of(const warp &w, const operand &o) {
  const lanes<uint32_t> &low = w.registers[o.index];
  const int64_t offset = o.number + int32_t(w.registers[o.uniform][0]);
  if (!o.is_pair)
    return map_lanes([&](int k) { return uint64_t(uint32_t(low[k] + offset)); });
  const lanes<uint32_t> &high = w.registers[o.index + 1];
  return map_lanes([&](int k) { return (uint64_t(high[k]) << 32 | low[k]) + offset; });
}

// ---- Each space counts an access, and gives the lanes' addresses in the host's memory. ----

using space = lanes<uint64_t> (*)(warp &, const operand &, int bytes, access_kind);

lanes<uint64_t> in_global(warp &w, const operand &o, int bytes, access_kind kind) {
  const auto addresses = addresses_of(w, o);
  count_global(w, addresses, bytes, kind);
  counted.loads += kind == access_kind::load;
  counted.stores += kind == access_kind::store;
  counted.atomics += kind == access_kind::atomic ? __builtin_popcount(w.active) : 0;
  return addresses;
}

lanes<uint64_t> in_shared(warp &w, const operand &o, int bytes, access_kind) {
  const auto addresses = addresses_of(w, o);
  count_shared(w, addresses, bytes);
  return map_lanes([&](int k) { return uint64_t(w.owner->shared.data()) + addresses[k]; });
}

// The lanes' stacks are interleaved by words, and taken to stay in L1.
lanes<uint64_t> in_local(warp &w, const operand &o, int bytes, access_kind) {
  const auto addresses = addresses_of(w, o);
  for (int lane : members_of{w.active})
    if (addresses[lane] >= STACK_BYTES)
      give_up("a kernel's stack is deeper than STACK_BYTES");
  w.local.resize(LANES * STACK_BYTES);
  counted.local++;
  counted.l1_bytes += std::max(LINE_BYTES * bytes / 4, +LINE_BYTES);
  return map_lanes([&](int k) { return uint64_t(w.local.data()) + k * STACK_BYTES + addresses[k]; });
}

lanes<uint64_t> in_constants(warp &w, const operand &o, int, access_kind) {
  const auto offsets = addresses_of(w, o);
  const std::string &bank = w.owner->launch->constants.at(o.bank);
  if (w.active & lanes_where([&](int k) { return offsets[k] >= bank.size(); }))
    give_up("a kernel reads constants that the interpreter lacks, such as the address of a __device__ array");
  return map_lanes([&](int k) { return uint64_t(bank.data()) + offsets[k]; });
}

// ---- Instructions ----

template <class type> type &at(uint64_t address) {
  return *reinterpret_cast<type *>(address);
}

uint32_t load_word(uint64_t address, const instruction &in) {
  if (in.bytes == 1)
    return in.has(m::S8) ? at<int8_t>(address) : at<uint8_t>(address);
  if (in.bytes == 2)
    return in.has(m::S16) ? at<int16_t>(address) : at<uint16_t>(address);
  return at<uint32_t>(address);
}

template <space locate> void load(warp &w, const instruction &in) {
  const auto from = locate(w, in.operands[1], in.bytes, access_kind::load);
  for (int word = 0; 4 * word < in.bytes; word++) {
    lanes<uint32_t> values = {};
    if (w.active == ~0u && in.bytes >= 4)
      values = map_lanes([&](int k) { return at<uint32_t>(from[k] + 4 * word); });
    else
      for (int lane : members_of{w.active})
        values[lane] = load_word(from[lane] + 4 * word, in);
    write_word(w, in.operands[0], values, word);
  }
}

template <space locate> void store(warp &w, const instruction &in) {
  const auto to = locate(w, in.operands[0], in.bytes, access_kind::store);
  for (int word = 0; 4 * word < in.bytes; word++) {
    const auto values = read_word(w, in.operands[1], word);
    for (int lane : members_of{w.active})
      if (in.bytes < 4)
        memcpy(&at<char>(to[lane]), &values[lane], in.bytes);
      else
        at<uint32_t>(to[lane] + 4 * word) = values[lane];
  }
}

// This is cp.async, done at once. Lanes that fail the trailing predicate store zeros.
void copy_to_shared(warp &w, const instruction &in) {
  const auto to = in_shared(w, in.operands[0], in.bytes, access_kind::store);
  for (int lane : members_of{w.active})
    memset(&at<char>(to[lane]), 0, in.bytes);
  w.active &= read_test(w, in, 0, ~0u);
  const auto from = in_global(w, in.operands[1], in.bytes, access_kind::load);
  for (int lane : members_of{w.active})
    memcpy(&at<char>(to[lane]), &at<char>(from[lane]), in.bytes);
}

template <class integer> integer combine(integer old, integer x, const instruction &in) {
  if (in.has(m::ADD) && !in.has(m::F32) && !in.has(m::F64))
    return uint64_t(old) + x;
  if (in.has(m::POPC))
    return old + 1;
  if (in.has(m::MIN))
    return std::min(old, x);
  if (in.has(m::MAX))
    return std::max(old, x);
  if (in.has(m::AND))
    return old & x;
  if (in.has(m::OR))
    return old | x;
  if (in.has(m::EXCH))
    return x;
  give_up("the interpreter lacks this atomic: " + in.text);
}

template <class integer> lanes<integer> update(warp &w, const instruction &in, const lanes<uint64_t> &to) {
  const auto terms = read_pair(w, in.operands.back());
  lanes<integer> old = {};
  for (int lane : members_of{w.active}) {
    old[lane] = at<integer>(to[lane]);
    at<integer>(to[lane]) = combine<integer>(old[lane], terms[lane], in);
  }
  return old;
}

// ATOM has a register for the old value before the address, and RED has none.
template <space locate> void atomic(warp &w, const instruction &in) {
  const bool returns = in.operands[0].kind == form::in_register;
  const auto to = locate(w, in.operands[returns], in.bytes, access_kind::atomic);
  const auto finish = [&](auto old) {
    if (returns)
      write(w, in.operands[0], [&](int k) { return old[k]; });
  };
  if (in.has(m::S64))
    finish(update<int64_t>(w, in, to));
  else if (in.bytes == 8)
    finish(update<uint64_t>(w, in, to));
  else if (in.has(m::S32))
    finish(update<int32_t>(w, in, to));
  else
    finish(update<uint32_t>(w, in, to));
}

} // namespace

// LD, ST and ATOM take an address in any space. Here it must be a global one.
const operation_table memory_operations = {
    {"LDG", load<in_global>},    {"LD", load<in_global>},      {"LDS", load<in_shared>},
    {"LDL", load<in_local>},     {"LDC", load<in_constants>},  {"STG", store<in_global>},
    {"ST", store<in_global>},    {"STS", store<in_shared>},    {"STL", store<in_local>},
    {"LDGSTS", copy_to_shared},  {"REDG", atomic<in_global>},  {"ATOMG", atomic<in_global>},
    {"ATOM", atomic<in_global>}, {"ATOMS", atomic<in_shared>},
};
