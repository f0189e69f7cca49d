// Launches of kernels, and the modules that generated ones come in.
#include "emulation.h"

#include <dlfcn.h>
#include <string>
#include <vector>

namespace {

// A struct of arguments, of whatever type, as it was at the launch.
struct alignas(16) chunk {
  unsigned char bytes[16];
};

std::vector<chunk> copy_of(const void *args, size_t bytes) {
  std::vector<chunk> copy((bytes + sizeof(chunk) - 1) / sizeof(chunk));
  memcpy(copy.data(), args, bytes);
  return copy;
}

// Between 1 and 2 ms, whatever its size.
double milliseconds_of(const function *kernel) {
  constexpr int STEPS = 1024;
  const std::string key = kernel->name + (" " + std::to_string(setting("EMULATED_TIMING", 0)));
  return 1 + (double)(std::hash<std::string>()(key) % STEPS) / STEPS;
}

void refuse_host_pointers(const void *args, size_t bytes) {
  for (size_t at = 0; at + sizeof(void *) <= bytes; at += sizeof(void *)) {
    const void *word;
    memcpy(&word, (const char *)args + at, sizeof word);
    if (points_to_host(word))
      misuse("host memory in a kernel's arguments");
  }
}

} // namespace

cudaError_t cudaLaunchKernel(const void *handle, dim3 grid, dim3 block, void **args, size_t dynamic_shared,
                             cudaStream_t s) {
  constexpr size_t MOST_ARGUMENT_BYTES = 4096;
  const function *kernel = (const function *)handle;
  if (dynamic_shared)
    misuse("dynamic shared memory is not emulated");
  if (!can_run(grid, block) || kernel->args_size > MOST_ARGUMENT_BYTES)
    return cudaErrorInvalidValue;
  const std::vector<chunk> copy = copy_of(args[0], kernel->args_size);
  const double duration = milliseconds_of(kernel);
  return launch(s, duration, [=] { run_kernel(kernel, grid, block, copy.data()); });
}

int cuLaunchKernel(CUfunction kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                   unsigned bz, unsigned dynamic_shared, cudaStream_t s, void **args, void **) {
  refuse_host_pointers(args[0], kernel->args_size);
  return cudaLaunchKernel(kernel, {gx, gy, gz}, {bx, by, bz}, args, dynamic_shared, s);
}

int cuModuleLoadData(CUmodule *m, const void *image) {
  *m = (CUmodule)dlopen((const char *)image, RTLD_NOW);
  return !*m;
}

int cuModuleUnload(CUmodule m) {
  return dlclose(m);
}

int cuModuleGetFunction(CUfunction *kernel, CUmodule m, const char *name) {
  *kernel = (CUfunction)dlsym(m, (std::string(name) + "_description").c_str());
  return !*kernel;
}

// A kernel spills if its name has EMULATED_SPILLS in it.
int cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction kernel) {
  const char *spilling = getenv("EMULATED_SPILLS");
  const bool spills = spilling && strstr(kernel->name, spilling);
  switch (attribute) {
  case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
    *value = spills ? 64 : 0;
    return 0;
  case CU_FUNC_ATTRIBUTE_NUM_REGS:
    *value = spills ? 255 : 32;
    return 0;
  }
  return cudaErrorInvalidValue;
}
