// The memory of an H100 that holds a large system, from the accesses of a small one.
//
// L1. An instruction takes one pass of 128 bytes for each line that it touches, or in shared memory for each
// word of its busiest bank. Loads are cached by least recent use, and stores and atomics go through to L2.
// One SM runs all blocks, as many at once as fit. A real SM's blocks lie far apart, so blocks share lines of
// weights and tables, but never of arrays that grow with the atoms.
//
// L2. A sector stays until 50 MB of others have come in since its last use, and at least to the end of the
// launch. One of a growing array counts for as many as the real system has. A written sector goes to HBM once
// for each stay, and the launch that first writes it pays.
#include "traffic.h"

#include <algorithm>

tally counted;

namespace {

constexpr double L2_BYTES = 50e6;
constexpr int SECTORS_A_LINE = LINE_BYTES / SECTOR_BYTES;

// ---- Arrays ----

struct l2_sector {
  double last_use = -L2_BYTES; // the value of `brought_in` then
  uint32_t launch = 0;
  bool is_dirty = false;
};

struct array {
  uint64_t start, end;
  bool grows;
  std::vector<l2_sector> sectors;
};

std::map<uint64_t, array> arrays; // by their ends
array *latest;
double growth; // 0 until it is set

array &array_at(uint64_t address) {
  if (latest && address >= latest->start && address < latest->end)
    return *latest;
  const auto found = arrays.upper_bound(address);
  if (found == arrays.end() || address < found->second.start)
    give_up("a kernel touches an address outside the device's arrays");
  latest = &found->second;
  return *latest;
}

// ---- L2 ----

double brought_in; // bytes, since the start
uint32_t launch;

void use_l2(array &a, uint64_t address, access_kind kind) {
  l2_sector &sector = a.sectors[(address - a.start) / SECTOR_BYTES];
  const double real_bytes = SECTOR_BYTES * (a.grows ? growth : 1);
  counted.l2_bytes += SECTOR_BYTES;
  if (sector.launch != launch && brought_in - sector.last_use >= L2_BYTES) {
    brought_in += real_bytes;
    sector.is_dirty = false;
    if (kind != access_kind::store)
      counted.hbm_bytes += real_bytes;
  }
  if (kind != access_kind::load && !sector.is_dirty) {
    counted.hbm_bytes += real_bytes;
    sector.is_dirty = true;
  }
  sector.last_use = brought_in;
  sector.launch = launch;
}

// ---- L1 ----

struct l1_line {
  uint64_t number = 0;
  uint32_t block = 0; // the only one that finds it, or 0
  unsigned sectors = 0;
};
constexpr int WAYS = 8;
std::vector<std::array<l1_line, WAYS>> l1_sets; // each with its latest line first

// Brings in a line's sectors, and returns those that were missing.
unsigned use_l1(l1_line wanted) {
  constexpr uint64_t GOLDEN_RATIO = 0x9e3779b97f4a7c15;
  const uint64_t hash = (wanted.number + (uint64_t(wanted.block) << 20)) * GOLDEN_RATIO >> 32;
  auto &set = l1_sets[hash * l1_sets.size() >> 32];
  const auto is_wanted = [&](const l1_line &line) {
    return line.number == wanted.number && line.block == wanted.block;
  };
  const auto found = std::find_if(set.begin(), set.end() - 1, is_wanted);
  const unsigned present = is_wanted(*found) ? found->sectors : 0;
  std::move_backward(set.begin(), found, found + 1);
  set[0] = wanted;
  set[0].sectors |= present;
  return wanted.sectors & ~present;
}

void use_line(const warp &w, uint64_t line, unsigned sectors, access_kind kind) {
  array &a = array_at(line * LINE_BYTES);
  counted.l1_bytes += LINE_BYTES;
  counted.grows |= a.grows;
  if (kind == access_kind::load)
    sectors = use_l1({line, a.grows ? w.owner->serial : 0, sectors});
  for (int sector : members_of{sectors})
    use_l2(a, line * LINE_BYTES + sector * SECTOR_BYTES, kind);
}

} // namespace

void add_array(const void *start, size_t bytes) {
  const uint64_t first = uint64_t(start);
  arrays[first + bytes] = {first, first + bytes, growth > 0,
                           std::vector<l2_sector>(bytes / SECTOR_BYTES + SECTORS_A_LINE)};
}

void remove_array(const void *start) {
  arrays.erase(array_at(uint64_t(start)).end);
  latest = nullptr;
}

void set_growth(double factor) {
  growth = factor;
}

void begin_launch() {
  counted = {};
  launch++;
}

void set_l1_capacity(size_t bytes) {
  l1_sets.assign(bytes / (WAYS * LINE_BYTES), {});
}

void count_global(const warp &w, const lanes<uint64_t> &addresses, int bytes, access_kind kind) {
  // The lower words tell one instruction's addresses apart.
  const auto low = map_lanes([&](int k) { return uint32_t(addresses[k]); });
  if (w.active & lanes_where([&](int k) { return (low[k] & (bytes - 1)) != 0; }))
    give_up("a kernel's access to global memory is misaligned");
  const auto sector_bits =
      choose(w.active, map_lanes([&](int k) { return 1u << low[k] / SECTOR_BYTES % SECTORS_A_LINE; }), {});
  lane_mask left = w.active;
  while (left) {
    const int first = __builtin_ctz(left);
    const uint32_t line = low[first] / LINE_BYTES;
    lane_mask in_line = 0;
    unsigned sectors = 0;
    for (int k = 0; k < LANES; k++) {
      const uint32_t all_if_in_line = -uint32_t(low[k] / LINE_BYTES == line);
      in_line |= all_if_in_line & LANE_BITS[k];
      sectors |= all_if_in_line & sector_bits[k];
    }
    use_line(w, addresses[first] / LINE_BYTES, sectors, kind);
    left &= ~in_line;
  }
}

// Accesses are aligned, so two that share any bank share their first.
void count_shared(const warp &w, const lanes<uint64_t> &addresses, int bytes) {
  constexpr int BANKS = 32;
  constexpr int WORD_BYTES = 4;
  lanes<uint32_t> words[BANKS];
  int n_words[BANKS] = {};
  for (int lane : members_of{w.active}) {
    if (addresses[lane] % bytes || addresses[lane] + bytes > w.owner->shared.size())
      give_up("a kernel's access to shared memory is misaligned or out of bounds");
    const uint32_t word = addresses[lane] / WORD_BYTES;
    const int bank = word % BANKS;
    if (!std::count(words[bank].begin(), words[bank].begin() + n_words[bank], word))
      words[bank][n_words[bank]++] = word;
  }
  counted.shared++;
  counted.l1_bytes += *std::max_element(n_words, n_words + BANKS) * LINE_BYTES;
}

void count_range(const void *start, size_t bytes, access_kind kind) {
  const uint64_t first = uint64_t(start);
  array &a = array_at(first);
  counted.grows |= a.grows;
  for (uint64_t address = first - first % SECTOR_BYTES; address < first + bytes; address += SECTOR_BYTES)
    use_l2(a, address, kind);
}

tally end_launch() {
  tally real = counted;
#define GROW(name) real.name *= counted.grows ? growth : 1;
  COUNTS(GROW)
  real.hbm_bytes = counted.hbm_bytes; // each sector has grown already
  return real;
}
