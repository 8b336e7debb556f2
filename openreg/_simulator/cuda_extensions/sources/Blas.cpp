// cuBLAS's matrix products. See Note [CUDA extensions].
#if __has_include(<cublas_v2.h>)
#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include "Calls.h"

using namespace openreg::cuda_extensions;

struct cublasContext {
  cudaStream_t stream = nullptr;
  cublasMath_t math = CUBLAS_DEFAULT_MATH;
  cublasPointerMode_t scalars = CUBLAS_POINTER_MODE_HOST;
};

namespace {

/// As `_Matrix` in blas.py.
struct Matrix {
  const void* address;
  int64_t type;
  int64_t leading;
  int64_t stride;
  int64_t operation;
};

cublasStatus_t multiply(
    cublasHandle_t handle,
    const Matrix& a,
    const Matrix& b,
    const Matrix& c,
    int m,
    int n,
    int k,
    int batches,
    const void* alpha,
    const void* beta,
    cudaDataType scalarType) {
  if (handle == nullptr) {
    return CUBLAS_STATUS_NOT_INITIALIZED;
  }
  if (handle->scalars != CUBLAS_POINTER_MODE_HOST) {
    tell("refuse", "CUBLAS_POINTER_MODE_DEVICE");
  }
  cublasStatus_t status = CUBLAS_STATUS_EXECUTION_FAILED;
  ask(&status, "multiply", handle->stream, &a, &b, &c, m, n, k, batches, alpha, beta, scalarType);
  return status;
}

cudaDataType scalarTypeOf(cublasComputeType_t compute) {
  switch (compute) {
    case CUBLAS_COMPUTE_16F:
    case CUBLAS_COMPUTE_16F_PEDANTIC:
      return CUDA_R_16F;
    case CUBLAS_COMPUTE_64F:
    case CUBLAS_COMPUTE_64F_PEDANTIC:
      return CUDA_R_64F;
    default:
      return CUDA_R_32F;
  }
}

} // namespace

#define OPENREG_DEFINE_PRODUCTS(gemm, batched, T, type)                                         \
  cublasStatus_t batched(                                                                       \
      cublasHandle_t handle, cublasOperation_t onA, cublasOperation_t onB, int m, int n, int k, \
      const T* alpha, const T* a, int lda, long long strideA, const T* b, int ldb,              \
      long long strideB, const T* beta, T* c, int ldc, long long strideC, int batches) {        \
    return multiply(                                                                            \
        handle, {a, type, lda, strideA, onA}, {b, type, ldb, strideB, onB},                     \
        {c, type, ldc, strideC, CUBLAS_OP_N}, m, n, k, batches, alpha, beta, type);             \
  }                                                                                             \
  cublasStatus_t gemm(                                                                          \
      cublasHandle_t handle, cublasOperation_t onA, cublasOperation_t onB, int m, int n, int k, \
      const T* alpha, const T* a, int lda, const T* b, int ldb, const T* beta, T* c, int ldc) { \
    return batched(handle, onA, onB, m, n, k, alpha, a, lda, 0, b, ldb, 0, beta, c, ldc, 0, 1); \
  }

extern "C" {

OPENREG_DEFINE_PRODUCTS(cublasHgemm, cublasHgemmStridedBatched, __half, CUDA_R_16F)
OPENREG_DEFINE_PRODUCTS(cublasSgemm, cublasSgemmStridedBatched, float, CUDA_R_32F)
OPENREG_DEFINE_PRODUCTS(cublasDgemm, cublasDgemmStridedBatched, double, CUDA_R_64F)

cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle,
    cublasOperation_t onA,
    cublasOperation_t onB,
    int m,
    int n,
    int k,
    const void* alpha,
    const void* a,
    cudaDataType typeA,
    int lda,
    long long strideA,
    const void* b,
    cudaDataType typeB,
    int ldb,
    long long strideB,
    const void* beta,
    void* c,
    cudaDataType typeC,
    int ldc,
    long long strideC,
    int batches,
    cublasComputeType_t compute,
    cublasGemmAlgo_t /*algorithm*/) {
  return multiply(
      handle, {a, typeA, lda, strideA, onA}, {b, typeB, ldb, strideB, onB},
      {c, typeC, ldc, strideC, CUBLAS_OP_N}, m, n, k, batches, alpha, beta, scalarTypeOf(compute));
}

cublasStatus_t cublasGemmEx(
    cublasHandle_t handle,
    cublasOperation_t onA,
    cublasOperation_t onB,
    int m,
    int n,
    int k,
    const void* alpha,
    const void* a,
    cudaDataType typeA,
    int lda,
    const void* b,
    cudaDataType typeB,
    int ldb,
    const void* beta,
    void* c,
    cudaDataType typeC,
    int ldc,
    cublasComputeType_t compute,
    cublasGemmAlgo_t algorithm) {
  return cublasGemmStridedBatchedEx(
      handle, onA, onB, m, n, k, alpha, a, typeA, lda, 0, b, typeB, ldb, 0, beta, c, typeC, ldc, 0,
      1, compute, algorithm);
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new cublasContext();
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetStream(cublasHandle_t handle, cudaStream_t* stream) {
  *stream = handle->stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  handle->math = mode;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetMathMode(cublasHandle_t handle, cublasMath_t* mode) {
  *mode = handle->math;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetPointerMode(cublasHandle_t handle, cublasPointerMode_t mode) {
  handle->scalars = mode;
  return CUBLAS_STATUS_SUCCESS;
}

} // extern "C"

namespace at::cuda {

cublasHandle_t getCurrentCUDABlasHandle() {
  thread_local cublasContext context;
  context.stream = get<cudaStream_t>("current_stream");
  return &context;
}

/// For `TORCH_CUDABLAS_CHECK`.
namespace blas {
const char* _cublasGetErrorEnum(cublasStatus_t status) {
  return status == CUBLAS_STATUS_INVALID_VALUE ? "CUBLAS_STATUS_INVALID_VALUE"
                                               : "CUBLAS_STATUS_EXECUTION_FAILED";
}
} // namespace blas

/// Its signature from torch 2.16 on.
cublasHandle_t getCurrentCUDABlasHandle(bool /*setup*/) {
  return getCurrentCUDABlasHandle();
}

} // namespace at::cuda
#endif
