// cuBLAS by BLAS, cuSOLVER by LAPACK, and NVRTC by the host's compiler.
#include "emulation.h"

#include "backend/rounding.h"

#include <cblas.h>
#include <lapacke.h>
#include <string>
#include <sys/mman.h>
#include <unistd.h>
#include <vector>

struct library {
  cudaStream_t on = nullptr;
};

int cublasCreate(cublasHandle_t *h) {
  return *h = new library, 0;
}
int cublasDestroy(cublasHandle_t h) {
  return delete h, 0;
}
int cublasSetStream(cublasHandle_t h, cudaStream_t s) {
  return h->on = s, 0;
}
// Its pages are dropped, since each would slow every change of protection.
int cublasSetWorkspace(cublasHandle_t, void *memory, size_t bytes) {
  require_device(memory, bytes), drain_all();
  return madvise((void *)((size_t)memory / 4096 * 4096), bytes, MADV_DONTNEED);
}
int cusolverDnCreate(cusolverDnHandle_t *h) {
  return cublasCreate(h);
}
int cusolverDnDestroy(cusolverDnHandle_t h) {
  return cublasDestroy(h);
}
int cusolverDnSetStream(cusolverDnHandle_t h, cudaStream_t s) {
  return cublasSetStream(h, s);
}

static bool is_matrix(const float *x, int rows, int columns, int leading) {
  require_device(x, rows && columns ? sizeof(float) * ((size_t)leading * (columns - 1) + rows) : 0);
  return leading >= std::max(rows, 1);
}

static std::vector<float> rounded_copy(const float *x, int rows, int columns, int leading,
                                       cublasComputeType_t type) {
  const mlip_precision precision = type == CUBLAS_COMPUTE_32F             ? MLIP_FULL
                                   : type == CUBLAS_COMPUTE_32F_FAST_16F  ? MLIP_FP16
                                   : type == CUBLAS_COMPUTE_32F_FAST_16BF ? MLIP_BF16
                                                                          : MLIP_TF32;
  std::vector<float> copy((size_t)rows * columns);
  for (size_t j = 0; j < (size_t)columns; j++)
    for (int i = 0; i < rows; i++)
      copy[j * rows + i] = rounded(x[j * leading + i], precision);
  return copy;
}

// cuBLAS chooses its kernel, and so the order of its sums, by a call's sizes and its matrices' alignment.
// Here they choose where the sum over k is cut in two.
static int cut_for(int k, std::initializer_list<long long> shape) {
  const std::string_view bytes((const char *)shape.begin(), shape.size() * sizeof(long long));
  return (int)(std::hash<std::string_view>()(bytes) % std::max(k, 1));
}

static long long alignment_of(const void *matrix) {
  return (long long)matrix % 256;
}

int cublasGemmStridedBatchedEx(cublasHandle_t h, cublasOperation_t on_a, cublasOperation_t on_b, int m, int n,
                               int k, const void *alpha, const void *all_a, int, int lda, long long stride_a,
                               const void *all_b, int, int ldb, long long stride_b, const void *beta,
                               void *all_c, int, int ldc, long long stride_c, int count,
                               cublasComputeType_t type, int) {
  if (count > 1 && stride_c < (long long)ldc * n && (stride_c < m || stride_c * count > ldc))
    misuse("a batch's products overlap");
  const float scale = *(const float *)alpha * (setting("EMULATED_FAULT", 0) ? 1.01f : 1),
              keep = *(const float *)beta;
  const int a_rows = on_a ? k : m, a_columns = on_a ? m : k, b_rows = on_b ? n : k, b_columns = on_b ? k : n;
  const int cut = cut_for(
      k, {m, n, k, lda, ldb, ldc, count, alignment_of(all_a), alignment_of(all_b), alignment_of(all_c)});
  while (count--) {
    const float *a = (const float *)all_a + count * stride_a, *b = (const float *)all_b + count * stride_b;
    float *c = (float *)all_c + count * stride_c;
    if (!is_matrix(a, a_rows, a_columns, lda) || !is_matrix(b, b_rows, b_columns, ldb) ||
        !is_matrix(c, m, n, ldc))
      return 7;
    enqueue(h->on, [=] {
      const std::vector<float> left = rounded_copy(a, a_rows, a_columns, lda, type);
      const std::vector<float> right = rounded_copy(b, b_rows, b_columns, ldb, type);
      const auto add_terms = [&](size_t first, int n_terms, float kept) {
        cblas_sgemm(CblasColMajor, on_a ? CblasTrans : CblasNoTrans, on_b ? CblasTrans : CblasNoTrans, m, n,
                    n_terms, scale, left.data() + first * (on_a ? 1 : a_rows), a_rows,
                    right.data() + first * (on_b ? b_rows : 1), b_rows, kept, c, ldc);
      };
      add_terms(cut, k - cut, keep);
      add_terms(0, cut, 1);
      device_clock += 1;
    });
  }
  return 0;
}

int cusolverDnSsyevd_bufferSize(cusolverDnHandle_t, int, int, int n, const float *, int, const float *,
                                int *size) {
  return *size = 1 + 6 * n + 2 * n * n, 0;
}

int cusolverDnSsyevd(cusolverDnHandle_t h, int, int, int n, float *a, int lda, float *w, float *work,
                     int size, int *info) {
  if (!is_matrix(a, n, n, lda) || !is_matrix(w, n, 1, n) || !is_matrix(work, size, 1, size))
    return 3;
  require_device(info, sizeof *info);
  enqueue(h->on, [=] {
    memset(work, 0xff, size * sizeof(float)),
        *info = LAPACKE_ssyevd(LAPACK_COL_MAJOR, 'V', 'L', n, a, lda, w);
  });
  return 0;
}

// ---- A program's image is the path of a shared library, which is kept for the next run. ----

struct compilation {
  std::string source, image;
};

int nvrtcGetNumSupportedArchs(int *count) {
  return *count = 1, 0;
}
int nvrtcGetSupportedArchs(int *known) {
  return *known = 90, 0;
}

// The headers are those in cuda/kernels/, so here they only count towards the name.
int nvrtcCreateProgram(nvrtcProgram *p, const char *source, const char *, int n, const char *const *headers,
                       const char *const *) {
  std::string all = std::string(source) + __DATE__ __TIME__;
  while (n--)
    all += headers[n];
  *p = new compilation{source, KERNEL_CACHE "/" + std::to_string(std::hash<std::string>()(all)) + ".so"};
  return 0;
}

int nvrtcCompileProgram(nvrtcProgram p, int, const char *const *) {
  if (!access(p->image.c_str(), F_OK))
    return 0;
  const std::string draft = p->image + std::to_string(getpid());
  setenv("EMULATED_OUTPUT", draft.c_str(), 1);
  FILE *compiler = popen(KERNEL_COMPILER " -o \"$EMULATED_OUTPUT\"", "w");
  return !compiler || fputs(p->source.c_str(), compiler) < 0 || pclose(compiler) ||
         rename(draft.c_str(), p->image.c_str());
}

int nvrtcGetProgramLogSize(nvrtcProgram, size_t *size) {
  return *size = 1, 0;
}
int nvrtcGetProgramLog(nvrtcProgram, char *log) {
  return *log = 0;
}
int nvrtcGetCUBINSize(nvrtcProgram p, size_t *size) {
  return *size = p->image.size() + 1, 0;
}
int nvrtcGetCUBIN(nvrtcProgram p, char *image) {
  return strcpy(image, p->image.c_str()), 0;
}
int nvrtcGetPTXSize(nvrtcProgram, size_t *) {
  return 1;
}
int nvrtcGetPTX(nvrtcProgram, char *) {
  return 1;
}
int nvrtcDestroyProgram(nvrtcProgram *p) {
  return delete *p, 0;
}
const char *nvrtcGetErrorString(nvrtcResult) {
  return "the host's compiler failed";
}
