// One SM of an H100. It holds as many of a launch's blocks as fit, and their warps take turns.
#include "traffic.h"

#include <algorithm>

operation find_operation(const std::string &opcode) {
  for (const operation_table *table : {&arithmetic_operations, &memory_operations, &control_operations})
    if (table->count(opcode))
      return table->at(opcode);
  return nullptr;
}

namespace {

constexpr size_t MOST_BLOCKS = 32;
constexpr size_t MOST_WARPS = 64;
constexpr size_t REGISTER_FILE = 65536;
constexpr size_t REGISTER_GRAIN = 8;
constexpr size_t L1_AND_SHARED_BYTES = 256 << 10;
constexpr size_t MOST_SHARED_BYTES = 228 << 10;
constexpr size_t RESERVED_SHARED_BYTES = 1 << 10; // of each block; a kernel's own size includes them
constexpr int TURN = 256;                         // instructions

// ---- A warp ----

// Makes the paths that have all met at one instruction the running one. Returns whether there were any.
bool choose_path(warp &w) {
  std::sort(w.others.begin(), w.others.end(), [](const path &a, const path &b) { return a.next < b.next; });
  for (size_t k = 0; k < w.others.size(); k++) {
    const path first = w.others[k];
    const auto is_with_first = [&](const path &p) {
      return p.next == first.next && p.barrier == first.barrier && !p.awaited == !first.awaited;
    };
    lane_mask met = 0;
    for (const path &p : w.others)
      met |= is_with_first(p) ? p.members : 0;
    const lane_mask awaited = first.barrier < 0 ? first.awaited : w.barriers[first.barrier];
    if (awaited & w.alive & ~met)
      continue;
    w.others.erase(std::remove_if(w.others.begin(), w.others.end(), is_with_first), w.others.end());
    w.running = {.next = first.next, .members = met};
    return true;
  }
  return false;
}

// An instruction is issued even if no lane passes its guard.
void take_turn(warp &w, const kernel &k) {
  int issued = 0;
  while (issued < TURN && w.alive && !w.awaits_block) {
    if (!w.running.members && !choose_path(w))
      give_up("lanes of " + k.name + " wait for each other at different places");
    const instruction &in = k.code[w.running.next++];
    if (!in.run)
      give_up("the interpreter lacks this instruction of " + k.name + ": " + in.text);
    w.active = read_predicate(w, in.guard) & (in.is_uniform ? ~0u : w.running.members);
    if (w.active || in.has(modifier::DIV))
      in.run(w, in);
    issued++;
  }
  counted.instructions += issued;
}

// ---- A block ----

struct resident {
  block state;
  std::vector<warp> warps;
};

unsigned volume(const triple &size) {
  return size[0] * size[1] * size[2];
}

void start_block(resident &r, unsigned number) {
  static uint32_t serial;
  const grid &launch = *r.state.launch;
  r.state.index = {number % launch.size[0], number / launch.size[0] % launch.size[1],
                   number / launch.size[0] / launch.size[1]};
  r.state.serial = ++serial;
  unsigned thread = 0;
  for (warp &w : r.warps) {
    w.owner = &r.state;
    w.first_thread = thread;
    w.alive = lanes_where([&](int lane) { return thread + lane < volume(launch.block_size); });
    w.running = {.next = 0, .members = w.alive};
    w.predicates[PT] = ~0u;
    thread += LANES;
  }
}

bool is_running(const resident &r) {
  return std::any_of(r.warps.begin(), r.warps.end(), [](const warp &w) { return w.alive; });
}

void take_turns(resident &r, const kernel &k) {
  for (warp &w : r.warps)
    take_turn(w, k);
  if (std::all_of(r.warps.begin(), r.warps.end(), [](const warp &w) { return w.awaits_block || !w.alive; }))
    for (warp &w : r.warps)
      w.awaits_block = false;
}

// ---- A launch ----

// The driver puts these in the first bank of constants.
grid describe_grid(const kernel &k, triple size, triple block_size, const void *arguments) {
  enum { BLOCK_SIZE_AT = 0, GRID_SIZE_AT = 0xc, STACK_TOP_AT = 0x28, ARGUMENTS_AT = 0x210 };
  const uint32_t stack_top = STACK_BYTES;
  grid launch = {size, block_size, k.constants};
  std::string &bank = launch.constants[0];
  memcpy(&bank[BLOCK_SIZE_AT], &block_size, sizeof(triple));
  memcpy(&bank[GRID_SIZE_AT], &size, sizeof(triple));
  memcpy(&bank[STACK_TOP_AT], &stack_top, sizeof stack_top);
  memcpy(&bank[ARGUMENTS_AT], arguments, bank.size() - ARGUMENTS_AT);
  return launch;
}

} // namespace

launch_plan plan_launch(const kernel &k, triple size, triple block_size, size_t dynamic_shared,
                        const void *arguments) {
  launch_plan plan = {.code = &k, .launch = describe_grid(k, size, block_size, arguments)};
  plan.warps = (volume(block_size) + LANES - 1) / LANES;
  plan.shared_bytes = std::max<size_t>(k.shared_bytes, RESERVED_SHARED_BYTES) + dynamic_shared;
  const size_t registers = (k.registers + REGISTER_GRAIN - 1) / REGISTER_GRAIN * REGISTER_GRAIN;
  plan.resident_blocks =
      std::min({MOST_BLOCKS, MOST_WARPS / plan.warps, REGISTER_FILE / (registers * LANES * plan.warps),
                MOST_SHARED_BYTES / plan.shared_bytes});
  if (!plan.resident_blocks)
    give_up("a block of " + k.name + " does not fit an SM");
  return plan;
}

void run_kernel(const launch_plan &plan) {
  set_l1_capacity(L1_AND_SHARED_BYTES - plan.resident_blocks * plan.shared_bytes);
  const unsigned n_blocks = volume(plan.launch.size);
  std::vector<resident> residents(std::min<size_t>(plan.resident_blocks, n_blocks));
  for (resident &r : residents) {
    r.state.launch = &plan.launch;
    r.state.shared.resize(plan.shared_bytes);
    r.warps.resize(plan.warps);
  }
  unsigned started = 0;
  while (started < n_blocks || std::any_of(residents.begin(), residents.end(), is_running))
    for (resident &r : residents) {
      if (!is_running(r) && started < n_blocks)
        start_block(r, started++);
      take_turns(r, *plan.code);
    }
}
