// Stands between the CUDA back end and the emulated GPU. Kernels come from the real compilers and run on the
// interpreter. Memory, streams and cuBLAS stay the emulation's. Each launch leaves a line of JSON.
#include "emulation.h"
#include "traffic.h"

#include <dlfcn.h>
#include <fstream>
#include <sstream>

#define EMULATED(function) reinterpret_cast<decltype(&function)>(dlsym(RTLD_NEXT, #function))

namespace {

std::ostringstream records;
bool is_capturing;
bool skips_graphs;
double clock_seconds; // the sum of the floors so far
std::map<cudaEvent_t, double> event_seconds;

// How long each resource of an H100 needs for a launch. The slowest sets the launch's floor.
std::vector<std::pair<const char *, double>> seconds_of(const tally &t) {
  constexpr double SM_CLOCKS = 132 * 1.755e9; // a second, of all SMs
  return {{"issue", t.instructions / (4 * SM_CLOCKS)},
          {"L1", t.l1_bytes / (LINE_BYTES * SM_CLOCKS)},
          {"L2", t.l2_bytes / 5.5e12},
          {"atomics", t.atomics * sizeof(uint64_t) / 1.5e12},
          {"HBM", t.hbm_bytes / 3.0e12},
          {"SGEMM", t.library_flops / 34e12}};
}

// Queues `work`, which counts what it does. `about` holds more members of the record, each with its comma.
void observe(cudaStream_t s, const std::string &kind, const std::string &name, const std::string &about,
             const std::function<void()> &work) {
  const bool is_in_graph = is_capturing;
  enqueue(s, [=] {
    if (is_in_graph && skips_graphs)
      return;
    begin_launch();
    work();
    const tally real = end_launch();
    records << "{\"kind\": \"" << kind << "\", \"name\": \"" << name << "\", " << about;
#define MEMBER(count) records << "\"" #count "\": " << std::to_string(real.count) << ", ";
    COUNTS(MEMBER)
    records << "\"grows\": " << real.grows;
    double floor = 0;
    for (const auto &[resource, seconds] : seconds_of(real)) {
      records << ", \"seconds of " << resource << "\": " << seconds;
      floor = std::max(floor, seconds);
    }
    records << "}\n";
    clock_seconds += floor;
  });
}

void queue_kernel(const kernel &k, triple size, triple block_size, size_t shared, void **arguments,
                  cudaStream_t s) {
  const launch_plan plan = plan_launch(k, size, block_size, shared, arguments[0]);
  std::ostringstream about;
  about << "\"registers\": " << k.registers << ", \"spilled\": " << k.spilled_bytes
        << ", \"resident_warps\": " << plan.resident_blocks * plan.warps << ", ";
  observe(s, "kernel", k.name, about.str(), [plan] { run_kernel(plan); });
}

// Those of cuda/kernels/.
kernel_set read_built_kernels() {
  kernel_set kernels;
  std::istringstream paths(CUBINS);
  std::string path;
  while (paths >> path) {
    std::ostringstream cubin;
    cubin << std::ifstream(path).rdbuf();
    disassemble(cubin.str().data(), kernels);
  }
  return kernels;
}

// Column-major, like cuBLAS.
struct matrices {
  const void *first;
  int rows, columns, leading;
  long long spacing;
};

void count_matrices(const matrices &x, int count, access_kind kind) {
  for (int index = 0; index < (x.spacing ? count : 1); index++)
    for (long column = 0; column < x.columns; column++)
      count_range(static_cast<const float *>(x.first) + index * x.spacing + column * x.leading,
                  x.rows * sizeof(float), kind);
}

} // namespace

// ---- For estimate.py ----

extern "C" void estimate_set_growth(double factor) {
  set_growth(factor);
}

// For a first step, which is only there to build the lists and record the graphs.
extern "C" void estimate_skip_graphs(bool skips) {
  drain_all();
  skips_graphs = skips;
}

// The records since the last call.
extern "C" const char *estimate_take_records() {
  static std::string taken;
  drain_all();
  taken = records.str();
  records.str("");
  return taken.c_str();
}

// ---- Kernels ----

int cuModuleLoadData(CUmodule *m, const void *image) {
  kernel_set *kernels = new kernel_set;
  disassemble(image, *kernels);
  *m = reinterpret_cast<CUmodule>(kernels);
  return 0;
}

int cuModuleUnload(CUmodule m) {
  delete reinterpret_cast<kernel_set *>(m);
  return 0;
}

int cuModuleGetFunction(CUfunction *f, CUmodule m, const char *name) {
  *f = reinterpret_cast<CUfunction>(&reinterpret_cast<kernel_set *>(m)->at(name));
  return 0;
}

int cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction f) {
  const kernel *k = reinterpret_cast<const kernel *>(f);
  switch (attribute) {
  case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
    *value = k->spilled_bytes;
    break;
  case CU_FUNC_ATTRIBUTE_NUM_REGS:
    *value = k->registers;
    break;
  }
  return 0;
}

int cuLaunchKernel(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                   unsigned shared, cudaStream_t s, void **args, void **) {
  queue_kernel(*reinterpret_cast<const kernel *>(f), {gx, gy, gz}, {bx, by, bz}, shared, args, s);
  return 0;
}

cudaError_t cudaLaunchKernel(const void *name, dim3 size, dim3 block_size, void **args, size_t shared,
                             cudaStream_t s) {
  static const kernel_set built = read_built_kernels();
  queue_kernel(built.at(static_cast<const char *>(name)), {size.x, size.y, size.z},
               {block_size.x, block_size.y, block_size.z}, shared, args, s);
  return cudaSuccess;
}

// ---- A launch takes its floor, so a back end that times its kernels chooses by this model. ----

cudaError_t cudaEventRecordWithFlags(cudaEvent_t e, cudaStream_t s, unsigned flags) {
  enqueue(s, [e] { event_seconds[e] = clock_seconds; });
  return EMULATED(cudaEventRecordWithFlags)(e, s, flags);
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const cudaError_t status = EMULATED(cudaEventElapsedTime)(milliseconds, start, end);
  *milliseconds = 1e3 * (event_seconds[end] - event_seconds[start]);
  return status;
}

// ---- What the emulation does, and this only counts ----

cudaError_t cudaMalloc(void **memory, size_t bytes) {
  const cudaError_t status = EMULATED(cudaMalloc)(memory, bytes);
  if (!status)
    add_array(*memory, bytes);
  return status;
}

cudaError_t cudaFree(void *memory) {
  const cudaError_t status = EMULATED(cudaFree)(memory);
  remove_array(memory);
  return status;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t s, int mode) {
  is_capturing = true;
  return EMULATED(cudaStreamBeginCapture)(s, mode);
}

cudaError_t cudaStreamEndCapture(cudaStream_t s, cudaGraph_t *graph) {
  is_capturing = false;
  return EMULATED(cudaStreamEndCapture)(s, graph);
}

cudaError_t cudaMemsetAsync(void *memory, int value, size_t bytes, cudaStream_t s) {
  observe(s, "memset", "memset", "", [=] { count_range(memory, bytes, access_kind::store); });
  return EMULATED(cudaMemsetAsync)(memory, value, bytes, s);
}

// CUB launches one kernel to prepare, and one to scan.
cudaError_t emulated_prefix_sum(void *work, size_t *bytes, const int *in, int *out, int n, cudaStream_t s) {
  if (work) {
    observe(s, "library", "CUB prepare", "", [] {});
    observe(s, "library", "CUB scan", "", [=] {
      count_range(in, n * sizeof *in, access_kind::load);
      count_range(out, n * sizeof *out, access_kind::store);
    });
  }
  return EMULATED(emulated_prefix_sum)(work, bytes, in, out, n, s);
}

// CUB's "onesweep" sort counts the digits, scans the counts, and then moves all pairs once for each 8 bits.
cudaError_t emulated_sort_pairs(void *work, size_t *bytes, const unsigned *keys, unsigned *sorted_keys,
                                const int *values, int *sorted_values, int n, int first_bit, int end_bit,
                                cudaStream_t s) {
  constexpr int DIGIT_BITS = 8;
  if (work) {
    const size_t size = n * sizeof(int);
    observe(s, "library", "CUB histogram", "", [=] { count_range(keys, size, access_kind::load); });
    observe(s, "library", "CUB prepare", "", [] {});
    for (int bit = first_bit; bit < end_bit; bit += DIGIT_BITS) {
      observe(s, "library", "CUB sort", "", [=] {
        count_range(keys, size, access_kind::load);
        count_range(values, size, access_kind::load);
        count_range(sorted_keys, size, access_kind::store);
        count_range(sorted_values, size, access_kind::store);
      });
    }
  }
  return EMULATED(emulated_sort_pairs)(work, bytes, keys, sorted_keys, values, sorted_values, n, first_bit,
                                       end_bit, s);
}

int cublasGemmStridedBatchedEx(cublasHandle_t h, cublasOperation_t on_a, cublasOperation_t on_b, int m, int n,
                               int k, const void *alpha, const void *a, int a_type, int lda,
                               long long stride_a, const void *b, int b_type, int ldb, long long stride_b,
                               const void *beta, void *c, int c_type, int ldc, long long stride_c, int count,
                               cublasComputeType_t type, int algorithm) {
  const matrices left = {a, on_a ? k : m, on_a ? m : k, lda, stride_a};
  const matrices right = {b, on_b ? n : k, on_b ? k : n, ldb, stride_b};
  const matrices result = {c, m, n, ldc, stride_c};
  const bool adds = *static_cast<const float *>(beta) != 0;
  std::ostringstream name;
  name << "cuBLAS " << count << " of " << n << "x" << k << " by " << k << "x" << m;
  observe(h->on, "library", name.str(), "", [=] {
    counted.library_flops = 2.0 * m * n * k * count;
    count_matrices(left, count, access_kind::load);
    count_matrices(right, count, access_kind::load);
    if (adds)
      count_matrices(result, count, access_kind::load);
    count_matrices(result, count, access_kind::store);
  });
  return EMULATED(cublasGemmStridedBatchedEx)(h, on_a, on_b, m, n, k, alpha, a, a_type, lda, stride_a, b,
                                              b_type, ldb, stride_b, beta, c, c_type, ldc, stride_c, count,
                                              type, algorithm);
}
