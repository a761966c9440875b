// GEMM as an emulated kernel of one thread, so that it takes its turn on a stream and its strays are caught.
#include <algorithm>

#include "emulator.h"
#include "cublas.h"

struct cublasContext {
  cudaStream_t stream = nullptr;
};

namespace {
struct Gemm {
  long long m, n, k, batches;
  float alpha, beta;
  const float *a, *b;
  float* c;
  long long a_row, a_column, a_batch, b_row, b_column, b_batch, c_column, c_batch;
};

void run_gemm(void** arguments) {
  const Gemm& g = *(const Gemm*)arguments[0];
  for (long long batch = 0; batch < g.batches; ++batch)
    for (long long j = 0; j < g.n; ++j)
      for (long long i = 0; i < g.m; ++i) {
        const float *a = g.a + batch * g.a_batch + i * g.a_row, *b = g.b + batch * g.b_batch + j * g.b_column;
        float sum = 0, &c = g.c[batch * g.c_batch + j * g.c_column + i];
        for (long long l = 0; l < g.k; ++l) sum += a[l * g.a_column] * b[l * g.b_row];
        c = g.beta == 0 ? g.alpha * sum : g.alpha * sum + g.beta * c;
      }
}

const unsigned kGemmArguments[] = {sizeof(Gemm), 0};
const kg::KernelEntry kGemm{"cublasSgemm", run_gemm, kGemmArguments, 1, 0, 32};
}  // namespace

cublasStatus_t cublasCreate(cublasHandle_t* handle) { return *handle = new cublasContext, CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasDestroy(cublasHandle_t handle) { return delete handle, CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasSetMathMode(cublasHandle_t, cublasMath_t) { return CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  return handle->stream = stream, CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSgemmStridedBatched(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m,
                                         int n, int k, const float* alpha, const float* a, int lda, long long stride_a,
                                         const float* b, int ldb, long long stride_b, const float* beta, float* c,
                                         int ldc, long long stride_c, int batches) {
  const bool plain_a = op_a == CUBLAS_OP_N, plain_b = op_b == CUBLAS_OP_N;
  if (std::min({m, n, k}) < 0 || lda < std::max(1, plain_a ? m : k) || ldb < std::max(1, plain_b ? k : n) ||
      ldc < std::max(1, m))
    return CUBLAS_STATUS_INVALID_VALUE;
  if (kg::conditions.dry_run) return CUBLAS_STATUS_SUCCESS;
  Gemm gemm{m, n, k, batches, *alpha, *beta, a, b, c,
            plain_a ? 1 : lda, plain_a ? lda : 1, stride_a,
            plain_b ? 1 : ldb, plain_b ? ldb : 1, stride_b, ldc, stride_c};
  void* arguments[] = {&gemm};
  cudaLaunchKernel(&kGemm, dim3(), dim3(), arguments, 0, handle->stream);
  return CUBLAS_STATUS_SUCCESS;
}
