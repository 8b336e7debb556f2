/// For the rules of matrix products and of linear algebra.
#pragma once

#include <strings.h>

#include "simulator/cuda_rules/Temporaries.h"

namespace openreg::rules {

inline Temporary cublasWorkspace() {
  return Temporary(SIZE_MAX, Temporary::Kind::Cublas);
}

Temporary cublasLtWorkspace();

/// cuBLASLt adds a bias that is one row, or a matrix of 16-bit floats, within the product.
bool fusesBias(const Tensor& bias, const Tensor& right, const c10::Scalar& beta);

/// cuBLAS takes a matrix by row or by column, and any other is copied.
size_t matrixCopy(const Tensor& matrix);

/// cuSOLVER takes each matrix of a batch by column.
size_t columnMajorCopy(const Tensor& matrices);

/// The number of matrices in a batch.
int64_t batchCount(const Tensor& matrices);

/// A batched routine is given a pointer to each matrix.
inline size_t pointersTo(const Tensor& matrices) {
  return batchCount(matrices) * sizeof(void*);
}

/// A copy of `matrices`, if they have to be repeated to match the batch of `other`.
size_t broadcastCopy(const Tensor& matrices, const Tensor& other);

/// What solving with triangular `matrices` takes, for right-hand sides like `solutions`.
Temporaries triangularSolve(const Tensor& matrices, const Tensor& solutions);

/// What factoring takes. cuBLAS does a batch of square matrices, and cuSOLVER a single one.
Temporaries luFactorization(const Tensor& matrices);

/// The 32-bit pivots of that.
size_t pivotsOf(const Tensor& matrices);

/// A solver reports on each matrix.
inline size_t statusOf(const Tensor& matrices) {
  return batchCount(matrices) * sizeof(int32_t);
}

/// The 64-bit order of the rows that pivots stand for.
inline Temporaries permutationOf(const Tensor& matrices) {
  const size_t order = matrices.size(-2) * sizeof(int64_t);
  return listOf(order, onlyIf(batchCount(matrices) > 1, batchCount(matrices) * order));
}

/// In either case.
inline bool isGels(const std::string& driver) {
  return strcasecmp(driver.c_str(), "gels") == 0;
}

inline bool isRowMajor(const Tensor& matrix) {
  return matrix.stride(-1) == 1 || matrix.size(-1) == 1;
}

inline bool isColumnMajor(const Tensor& matrix) {
  return matrix.stride(-2) == 1 || matrix.size(-2) == 1;
}

} // namespace openreg::rules
