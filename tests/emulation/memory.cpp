#include "emulation.h"

#include <map>
#include <sys/mman.h>

emulated_counts counts;

void misuse(const char *what) {
  fprintf(stderr, "emulated GPU: %s\n", what);
  abort();
}

namespace {

constexpr size_t PAGE = 4096;

struct allocation {
  char *mapping;
  size_t bytes, mapped; // a page that is never readable follows
  space where;
};
std::map<const char *, allocation> &allocations = *new std::map<const char *, allocation>;

cudaError_t allocate(void **memory, size_t bytes, space where) {
  if (where == space::device && counts.device_bytes + bytes > (size_t)setting("EMULATED_MEMORY", 1L << 34))
    return cudaErrorMemoryAllocation;
  size_t aligned = (bytes + 255) / 256 * 256, mapped = (aligned + PAGE - 1) / PAGE * PAGE;
  char *mapping = (char *)mmap(nullptr, mapped + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED)
    return cudaErrorMemoryAllocation;
  mprotect(mapping, mapped, PROT_READ | PROT_WRITE);
  memset(mapping, 0xff, mapped);
  if (where == space::device)
    mprotect(mapping, mapped, PROT_NONE), counts.device_bytes += bytes;
  allocations[(char *)(*memory = mapping + mapped - aligned)] = {mapping, bytes, mapped, where};
  counts.allocations++, counts.live_allocations++;
  return cudaSuccess;
}

cudaError_t release(void *memory, space where) {
  drain_all();
  auto found = allocations.find((char *)memory);
  if (found == allocations.end() || found->second.where != where)
    misuse("freeing what was not allocated so");
  if (where == space::device)
    counts.device_bytes -= found->second.bytes;
  munmap(found->second.mapping, found->second.mapped + PAGE);
  allocations.erase(found);
  counts.live_allocations--;
  return cudaSuccess;
}

} // namespace

space space_of(const void *start, size_t bytes) {
  auto after = allocations.upper_bound((const char *)start);
  if (after == allocations.begin())
    return space::pageable;
  const auto &[first, found] = *--after;
  size_t offset = (const char *)start - first;
  if (offset >= found.bytes)
    return space::pageable;
  if (offset + bytes > found.bytes)
    misuse("a range runs past the end of its array");
  return found.where;
}

void require_device(const void *start, size_t bytes) {
  if (bytes && space_of(start, bytes) != space::device)
    misuse("host memory where device memory is needed");
}

bool points_to_host(const void *word) {
  const char *address = (const char *)word;
  auto after = allocations.upper_bound(address);
  if (after != allocations.begin()) {
    const auto &[first, found] = *--after;
    if (address <= first + found.bytes)
      return found.where != space::device;
  }
  // Where Linux puts heaps and stacks. Counts and sizes are below that.
  constexpr size_t LOWEST_ADDRESS = 1L << 46;
  unsigned char resident;
  return (size_t)word >= LOWEST_ADDRESS && mincore((void *)((size_t)word / PAGE * PAGE), 1, &resident) == 0;
}

void expose_device_memory(bool exposed) {
  for (const auto &[start, a] : allocations)
    if (a.where == space::device)
      mprotect(a.mapping, a.mapped, exposed ? PROT_READ | PROT_WRITE : PROT_NONE);
}

cudaError_t cudaMalloc(void **memory, size_t bytes) {
  return allocate(memory, bytes, space::device);
}
cudaError_t cudaMallocHost(void **memory, size_t bytes) {
  return allocate(memory, bytes, space::pinned);
}
cudaError_t cudaFree(void *memory) {
  return release(memory, space::device);
}
cudaError_t cudaFreeHost(void *memory) {
  return release(memory, space::pinned);
}

emulated_counts emulated_count() {
  return counts;
}

void emulated_transfer(void *to, const void *from, size_t bytes) {
  require_device(to, bytes), require_device(from, bytes);
  expose_device_memory(true);
  memcpy(to, from, bytes);
  expose_device_memory(false);
}

cudaError_t cudaGetDeviceCount(int *count) {
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  *count = visible && !*visible ? 0 : (int)setting("EMULATED_GPUS", 1);
  return *count ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *about, int device) {
  *about = {.name = "emulated GPU", .major = 9, .minor = 0, .pciBusID = device, .multiProcessorCount = 2};
  return cudaSetDevice(device);
}

cudaError_t cudaSetDevice(int device) {
  return device >= 0 && device < setting("EMULATED_GPUS", 1) ? cudaSuccess : cudaErrorInvalidValue;
}
cudaError_t cudaGetLastError() {
  return cudaSuccess;
}
const char *cudaGetErrorString(cudaError_t status) {
  return status == cudaErrorNoDevice ? "no CUDA-capable device is detected" : "an emulated error";
}
