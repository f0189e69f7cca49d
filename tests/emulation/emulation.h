/* A GPU, emulated strictly enough to catch what a real one would punish: the host cannot touch device
 * memory, work runs only when something waits for it, new memory is garbage, a kernel's threads run in an
 * unhelpful order, and a product's rounding depends on its shape. EMULATED_GPUS sets the count of devices,
 * EMULATED_MEMORY their bytes, and EMULATED_FAULT makes matrix products slightly wrong. */
#pragma once
#include "builtins.h"

#include <cstdio>
#include <cstdlib>
#include <functional>

[[noreturn]] inline void misuse(const char *what) {
  fprintf(stderr, "emulated GPU: %s\n", what);
  abort();
}

inline long setting(const char *name, long fallback) {
  return getenv(name) ? atol(getenv(name)) : fallback;
}

extern emulated_counts counts;

/* memory.cpp */
enum class space { pageable, pinned, device };
space space_of(const void *start, size_t bytes);
void require_device(const void *start, size_t bytes);
void expose_device_memory(bool exposed);

/* streams.cpp */
void enqueue(cudaStream_t s, std::function<void()> work);
void drain_all();
