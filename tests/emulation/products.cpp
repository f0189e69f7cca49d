// cuBLAS, by BLAS.
#include "emulation.h"

#include "backend/rounding.h"

#include <algorithm>
#include <cblas.h>
#include <climits>
#include <string_view>
#include <sys/mman.h>
#include <vector>

int cublasCreate(cublasHandle_t *h) {
  *h = new library;
  return SUCCEEDED;
}

int cublasDestroy(cublasHandle_t h) {
  delete h;
  return SUCCEEDED;
}

int cublasSetStream(cublasHandle_t h, cudaStream_t s) {
  h->on = s;
  return SUCCEEDED;
}

// Its pages are dropped, since each would slow every change of protection.
int cublasSetWorkspace(cublasHandle_t, void *memory, size_t bytes) {
  require_device(memory, bytes);
  drain_all();
  return madvise(page_of(memory), bytes, MADV_DONTNEED);
}

namespace {

// By columns, as it is stored.
struct matrix {
  float *values;
  int rows, columns, leading;
  bool transposed; // before the product

  void require_on_device() const {
    if (rows && columns)
      require_device(values, sizeof(float) * ((size_t)leading * (columns - 1) + rows));
  }
  bool is_valid() const {
    return leading >= std::max(rows, 1);
  }
  CBLAS_TRANSPOSE operation() const {
    return transposed ? CblasTrans : CblasNoTrans;
  }
};

// One that acts as rows × columns.
matrix operand(const void *values, int rows, int columns, int leading, cublasOperation_t operation) {
  const bool transposed = operation == CUBLAS_OP_T;
  return {.values = (float *)values,
          .rows = transposed ? columns : rows,
          .columns = transposed ? rows : columns,
          .leading = leading,
          .transposed = transposed};
}

// c = scale × a b + keep × c
struct product {
  matrix a, b, c;
  int k;
  int cut; // the terms from here on are summed first
  float scale, keep;
  mlip_precision precision;
};

mlip_precision precision_of(cublasComputeType_t type) {
  switch (type) {
  case CUBLAS_COMPUTE_32F:
    return MLIP_FULL;
  case CUBLAS_COMPUTE_32F_FAST_16F:
    return MLIP_FP16;
  case CUBLAS_COMPUTE_32F_FAST_16BF:
    return MLIP_BF16;
  case CUBLAS_COMPUTE_32F_FAST_TF32:
    return MLIP_TF32;
  }
  misuse("an unknown type of arithmetic");
}

std::vector<float> rounded_copy(const matrix &x, mlip_precision precision) {
  std::vector<float> copy((size_t)x.rows * x.columns);
  for (size_t j = 0; j < (size_t)x.columns; j++)
    for (int i = 0; i < x.rows; i++)
      copy[j * x.rows + i] = rounded(x.values[j * x.leading + i], precision);
  return copy;
}

void multiply(const product &p) {
  const std::vector<float> a = rounded_copy(p.a, p.precision);
  const std::vector<float> b = rounded_copy(p.b, p.precision);
  const auto add_terms = [&](size_t first, int n_terms, float keep) {
    const float *a_terms = a.data() + first * (p.a.transposed ? 1 : p.a.rows);
    const float *b_terms = b.data() + first * (p.b.transposed ? p.b.rows : 1);
    cblas_sgemm(CblasColMajor, p.a.operation(), p.b.operation(), p.c.rows, p.c.columns, n_terms, p.scale,
                a_terms, p.a.rows, b_terms, p.b.rows, keep, p.c.values, p.c.leading);
  };
  add_terms(p.cut, p.k - p.cut, p.keep);
  add_terms(0, p.cut, 1);
}

// cuBLAS chooses its kernel, and so the order of its sums, by a call's sizes and its matrices' alignment.
// Here they choose where the sum over k is cut in two.
int cut_for(int k, std::initializer_list<long long> shape) {
  const std::string_view bytes((const char *)shape.begin(), shape.size() * sizeof(long long));
  return (int)(std::hash<std::string_view>()(bytes) % std::max(k, 1));
}

long long alignment_of(const void *values) {
  return (long long)values % ALIGNMENT;
}

} // namespace

int cublasGemmStridedBatchedEx(cublasHandle_t h, cublasOperation_t on_a, cublasOperation_t on_b, int m, int n,
                               int k, const void *alpha, const void *a, int, int lda, long long stride_a,
                               const void *b, int, int ldb, long long stride_b, const void *beta, void *c,
                               int, int ldc, long long stride_c, int count, cublasComputeType_t type, int) {
  const bool follow_each_other = stride_c >= (long long)ldc * n;
  const bool interleave = stride_c >= m && stride_c * count <= ldc;
  if (count > 1 && !follow_each_other && !interleave)
    misuse("a batch's products write to the same memory");
  const bool is_faulty = k >= setting("EMULATED_FAULT", LONG_MAX);
  product next = {
      .a = operand(a, m, k, lda, on_a),
      .b = operand(b, k, n, ldb, on_b),
      .c = operand(c, m, n, ldc, CUBLAS_OP_N),
      .k = k,
      .cut = cut_for(k, {m, n, k, lda, ldb, ldc, count, alignment_of(a), alignment_of(b), alignment_of(c)}),
      .scale = *(const float *)alpha * (is_faulty ? 1.01f : 1),
      .keep = *(const float *)beta,
      .precision = precision_of(type)};
  if (!next.a.is_valid() || !next.b.is_valid() || !next.c.is_valid())
    return INVALID_VALUE;
  std::vector<product> batch;
  for (int index = 0; index < count; index++) {
    for (const matrix &x : {next.a, next.b, next.c})
      x.require_on_device();
    batch.push_back(next);
    next.a.values += stride_a;
    next.b.values += stride_b;
    next.c.values += stride_c;
  }
  return launch_library(h, [=] { std::for_each(batch.rbegin(), batch.rend(), multiply); });
}
