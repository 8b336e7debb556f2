// cuBLAS, cuSOLVER, cuSPARSE and cuFFT: the calls whose results torch goes on to read.
#include <cublasLt.h>

#include "Idle.h"

extern "C" {

std::atomic<int64_t> idleLibraryCalls{0};
std::atomic<int64_t> idleUnknownSizes{0};

void idleNoteLibraryCall() {
  ++idleLibraryCalls;
}

int cusparseCreate(void** handle) {
  return idle::newHandle(handle);
}

int cusolverDnCreate(void** handle) {
  return idle::newHandle(handle);
}

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  idle::newHandle(handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t /*handle*/,
    cublasLtMatmulDesc_t /*operation*/,
    cublasLtMatrixLayout_t /*a*/,
    cublasLtMatrixLayout_t /*b*/,
    cublasLtMatrixLayout_t /*c*/,
    cublasLtMatrixLayout_t /*d*/,
    cublasLtMatmulPreference_t /*preference*/,
    int /*wanted*/,
    cublasLtMatmulHeuristicResult_t* results,
    int* found) {
  idleNoteLibraryCall();
  results[0] = {};
  *found = 1;
  return CUBLAS_STATUS_SUCCESS;
}

int cufftXtMakePlanMany(
    int /*plan*/,
    int /*rank*/,
    void* /*sizes*/,
    void* /*inputSizes*/,
    int64_t /*inputStride*/,
    int64_t /*inputDistance*/,
    int /*inputType*/,
    void* /*outputSizes*/,
    int64_t /*outputStride*/,
    int64_t /*outputDistance*/,
    int /*outputType*/,
    int64_t /*batch*/,
    size_t* workspace) {
  idleNoteLibraryCall();
  *workspace = 0;
  return 0;
}

} // extern "C"
