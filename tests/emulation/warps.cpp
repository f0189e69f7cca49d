// Runs kernels a warp at a time. Each lane is a fibre, which runs until it ends or has to wait for others.
#include "emulation.h"

#include "kernels/common.h"

#include <vector>

dim3 threadIdx, blockIdx, blockDim;

// Saves the registers that a call preserves and *from, and resumes the stack at `to`.
extern "C" void switch_fibre(void **from, void *to);
asm(".text\nswitch_fibre: push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
    "mov %rsp, (%rdi); mov %rsi, %rsp\n"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");

namespace {

constexpr int LANES = 32, STACK_WORDS = 1 << 16;

struct fibre {
  void *top;
  dim3 index;
  unsigned waits_for;
} lanes[LANES];
alignas(16) void *stacks[LANES][STACK_WORDS], *scheduler;
unsigned long long given[LANES], shown[LANES];
unsigned unstarted, waiting; // masks of lanes
int current;
const function *running;
const void *running_args;

// A lane that ends hands its stack to the next, so a kernel that never waits needs one fibre.
void start() {
  while (unstarted) {
    unstarted ^= 1u << (current = 31 - __builtin_clz(unstarted));
    threadIdx = lanes[current].index;
    running->run(running_args);
  }
  void *ended;
  switch_fibre(&ended, scheduler);
}

// The lanes whose whole mask waits with them.
unsigned released() {
  unsigned all = 0;
  for (unsigned left = waiting; left;) {
    unsigned mask = lanes[__builtin_ctz(left)].waits_for, agreed = 0;
    for (int k = 0; k < LANES; k++)
      agreed |= (waiting >> k & 1 && lanes[k].waits_for == mask) << k;
    if (agreed == mask)
      all |= mask;
    left &= ~agreed;
  }
  if (!all)
    misuse("lanes wait for others that have ended or diverged");
  return all;
}

void run_warp(unsigned first_thread) {
  const unsigned shift = __builtin_ctz(blockDim.x);
  for (unsigned k = 0; k < LANES; k++)
    lanes[k].index = {(first_thread + k) & (blockDim.x - 1), (first_thread + k) >> shift, 0};
  unstarted = ~0u;
  for (int k = 0; unstarted; k++) {
    void **top = &stacks[k][STACK_WORDS - 8 - 64 * k]; // staggered, for the cache's sake
    top[6] = (void *)start;
    switch_fibre(&scheduler, top);
  }
  while (waiting) {
    unsigned free = released();
    waiting &= ~free;
    memcpy(shown, given, sizeof shown);
    for (; free; free ^= 1u << current) {
      threadIdx = lanes[current = 31 - __builtin_clz(free)].index;
      switch_fibre(&scheduler, lanes[current].top);
    }
  }
}

} // namespace

const unsigned long long *meet_warp(unsigned mask, unsigned long long value) {
  if (!(mask >> current & 1))
    misuse("a lane is not in its own mask");
  waiting |= 1u << current, lanes[current].waits_for = mask, given[current] = value;
  switch_fibre(&lanes[current].top, scheduler);
  return shown;
}

cudaError_t cudaLaunchKernel(const void *handle, dim3 grid, dim3 block, void **args, size_t, cudaStream_t s) {
  const function *kernel = (const function *)handle;
  const unsigned threads = block.x * block.y * block.z;
  if (!grid.x || !grid.y || grid.x > 0x7fffffff || grid.y > 65535 || threads > 1024 || threads % LANES ||
      block.x & (block.x - 1) || kernel->args_size > 4096)
    return cudaErrorInvalidValue;
  std::vector<unsigned long long> copy((kernel->args_size + 7) / 8);
  memcpy(copy.data(), args[0], kernel->args_size);
  enqueue(s, [=] {
    running = kernel, running_args = copy.data(), blockDim = block;
    for (blockIdx.y = grid.y; blockIdx.y--;)
      for (blockIdx.x = grid.x; blockIdx.x--;)
        for (unsigned first = 0; first < threads; first += LANES)
          run_warp(first);
  });
  return cudaSuccess;
}

int cuLaunchKernel(CUfunction kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                   unsigned bz, unsigned shared, cudaStream_t s, void **args, void **) {
  const formula_args *given = (const formula_args *)args[0];
  for (int k = 0; k < MOST_OPERANDS; k++)
    require_device(given->base[k], given->base[k] != nullptr),
        require_device(given->index[k], given->index[k] != nullptr);
  return cudaLaunchKernel(kernel, {gx, gy, gz}, {bx, by, bz}, args, shared, s);
}
