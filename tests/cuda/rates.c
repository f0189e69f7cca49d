/* Measures the GPU's rates, and prints them beside those that the estimates assume of an H100: rates [tiny].
 * With `tiny`, the work is far too small to time, which suits the emulation and the sanitizers. */
#include "rates.h"

#include "runtime.h"

#include <stdio.h>

enum { KIB = 1 << 10, MIB = 1 << 20, VECTOR_BYTES = 16, TRIES = 4 };
#define TERA 1e12

static gpu device;
static int shrinking; /* what sizes are divided by */
static dim3 full_grid;
static const dim3 block = {BLOCK, 1, 1};
static char *memory; /* on the device; zero until the atomics, which come last */
static program timed;

static size_t scaled(size_t size) {
  return MAX(size / shrinking, 1);
}

/* The shortest of a few replays of what has been recorded. */
static double finish_and_time(void) {
  gpu *g = &device;
  gpu_finish_recording(g);
  cudaEvent_t start, end;
  CUDA(g, cudaEventCreate(&start));
  CUDA(g, cudaEventCreate(&end));
  double best = INFINITY;
  for (int k = 0; k < TRIES; k++) {
    float milliseconds;
    CUDA(g, cudaEventRecord(start, g->stream));
    gpu_replay(g, &timed, NULL);
    CUDA(g, cudaEventRecord(end, g->stream));
    gpu_wait(g);
    CUDA(g, cudaEventElapsedTime(&milliseconds, start, end));
    best = fmin(best, 1e-3 * milliseconds);
  }
  CUDA(g, cudaEventDestroy(start));
  CUDA(g, cudaEventDestroy(end));
  return best;
}

/* Of all threads together. */
static double rounds_a_second(const void *kernel, int rounds, size_t bytes, size_t item_bytes) {
  const workload work = {.rounds = scaled(rounds), .mask = scaled(bytes / item_bytes) - 1, .items = memory};
  gpu_record(&device, &timed);
  gpu_launch_grid(&device, "workload", kernel, full_grid, block, &work);
  return (double)full_grid.x * BLOCK * work.rounds / finish_and_time();
}

static double bytes_read(size_t footprint) {
  return VECTOR_BYTES * rounds_a_second(read_vectors_kernel, 4096, footprint, VECTOR_BYTES);
}

static double bytes_added(size_t footprint) {
  return sizeof(fixed) * rounds_a_second(add_atomically_kernel, 1024, footprint, sizeof(fixed));
}

/* Of rows × side by side × side. */
static double flops_of_product(int rows, int side) {
  enum { REPEATS = 10 };
  const int m = scaled(rows);
  const int n = scaled(side);
  real *a = (real *)memory;
  real *b = a + (size_t)m * n;
  real *c = b + (size_t)n * n;
  const matrix_product product = {.m = m, .n = n, .k = n, .a = a, .b = b, .c = c, .strides = {n, n, n}};
  gpu_record(&device, &timed);
  for (int k = 0; k < REPEATS; k++)
    gpu_multiply(&device, product, (matrix_batch){.count = 1});
  return 2.0 * REPEATS * m * n * n / finish_and_time();
}

static double seconds_of_a_launch(void) {
  const int count = scaled(1024);
  gpu_record(&device, &timed);
  for (int k = 0; k < count; k++)
    LAUNCH(&device, do_nothing, 1, 1, &(workload){0});
  return finish_and_time() / count;
}

static double bytes_downloaded(void) {
  const size_t bytes = scaled(16 * MIB);
  void *pinned = gpu_reserve(&device, NULL, bytes, true);
  gpu_record(&device, &timed);
  gpu_copy(&device, pinned, memory, bytes);
  return bytes / finish_and_time();
}

static void print_rate(const char *what, double measured, const char *assumed) {
  printf("| %s | %.3g | %s |\n", what, measured, assumed);
  fflush(stdout);
}

static void print_rates(void) {
  puts("| Rate | Measured | Assumed of an H100 |\n|---|---|---|");
  print_rate("Multiply-adds, TFLOP/s",
             2 * CHAINS * rounds_a_second(multiply_add_kernel, 1 << 16, 0, 1) / TERA, "59");
  print_rate("Reading 16 KiB from L1, TB/s", bytes_read(16 * KIB) / TERA, "30");
  print_rate("Reading 16 MiB from L2, TB/s", bytes_read(16 * MIB) / TERA, "5.5");
  print_rate("Reading 1 GiB from main memory, TB/s", bytes_read(1024 * MIB) / TERA, "3.0");
  print_rate("SGEMM, 4096 × 4096 × 4096, TFLOP/s", flops_of_product(4096, 4096) / TERA, "34");
  print_rate("SGEMM, 65536 × 128 × 128, TFLOP/s", flops_of_product(65536, 128) / TERA, "34");
  print_rate("A launch in a graph, µs", 1e6 * seconds_of_a_launch(), "2.5");
  print_rate("Copying to the host, GB/s", 1e-9 * bytes_downloaded(), "");
  print_rate("64-bit atomics on 8 MiB, TB/s", bytes_added(8 * MIB) / TERA, "1.5");
  print_rate("64-bit atomics on 64 KiB, TB/s", bytes_added(64 * KIB) / TERA, "1.5");
}

int main(int argc, char **) {
  enum { BLOCKS_ON_EACH_SM = 16, TINY = 1024 };
  static arena host_memory;
  if (FAILED(&host_memory)) {
    fprintf(stderr, "rates: %s\n", host_memory.error.message);
    return 1;
  }
  gpu *g = &device;
  gpu_open(g, &host_memory, 0);
  struct cudaDeviceProp about;
  CUDA(g, cudaGetDeviceProperties(&about, g->ordinal));
  shrinking = argc > 1 ? TINY : 1;
  full_grid = (dim3){BLOCKS_ON_EACH_SM * about.multiProcessorCount, 1, 1};
  GPU_RESERVE(g, memory, scaled(1024 * MIB));
  printf("On %s, with %d SMs.\n\n", g->description, about.multiProcessorCount);
  print_rates();
  gpu_forget(&timed);
  gpu_close(g);
  return 0;
}
