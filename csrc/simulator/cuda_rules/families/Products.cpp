#include "simulator/cuda_rules/families/Products.h"

#include <c10/util/accumulate.h>
#include <c10/util/env.h>

namespace openreg::rules {

Temporary cublasLtWorkspace() {
  constexpr size_t kKiB = 1024;
  static const size_t size = kKiB *
      std::strtoul(c10::utils::get_env("CUBLASLT_WORKSPACE_SIZE").value_or("1024").c_str(), nullptr,
                   10);
  return Temporary(size, Temporary::Kind::Cublas);
}

bool fusesBias(const Tensor& bias, const Tensor& right, const c10::Scalar& beta) {
  if (hasDtype(bias, {Half, BFloat16}) && bias.dim() == 2 && bias.size(0) > 1 && bias.size(1) > 1) {
    return true;
  }
  return right.dim() == 2 && right.size(0) > 1 && right.size(1) > 1 && bias.dim() > 0 &&
      bias.size(-1) == right.size(1) && bias.numel() == right.size(1) && bias.is_contiguous() &&
      bias.is_floating_point() && beta.equal(1);
}

size_t matrixCopy(const Tensor& matrix) {
  const auto hasLines = [&](int64_t along, int64_t across) {
    return (matrix.stride(along) == 1 || matrix.size(along) == 1) &&
        (matrix.stride(across) >= matrix.size(along) || matrix.size(across) == 1);
  };
  if (matrix.dim() < 2) {
    return 0;
  }
  // It conjugates only together with a transposition.
  const bool isTaken = hasLines(-2, -1) || (hasLines(-1, -2) && !matrix.is_conj());
  return isTaken ? 0 : matrix.nbytes();
}

size_t columnMajorCopy(const Tensor& matrices) {
  int64_t step = 1;
  for (int64_t place = 0; place < matrices.dim(); ++place) {
    const int64_t dim = place < 2 ? place - 2 : -1 - place;
    if (matrices.size(dim) > 1 && matrices.stride(dim) != step) {
      return matrices.nbytes();
    }
    step *= matrices.size(dim);
  }
  return 0;
}

int64_t batchCount(const Tensor& matrices) {
  return c10::multiply_integers(
      matrices.sizes().slice(0, std::max<int64_t>(matrices.dim() - 2, 0)));
}

size_t broadcastCopy(const Tensor& matrices, const Tensor& other) {
  const size_t matrixSize = matrices.size(-2) * matrices.size(-1) * matrices.itemsize();
  return onlyIf(batchCount(matrices) != batchCount(other), batchCount(other) * matrixSize);
}

Temporaries triangularSolve(const Tensor& matrices, const Tensor& solutions) {
  const int64_t batch = batchCount(solutions);
  // A few large ones go one by one.
  const bool isBatched = batch > 8 || matrices.size(-1) < 64;
  const size_t pointers = onlyIf(isBatched, pointersTo(solutions));
  return listOf(
      onlyIf(matrices.numel() > 0, pointers), onlyIf(solutions.numel() > 0, pointers),
      cublasWorkspace());
}

Temporaries luFactorization(const Tensor& matrices) {
  if (batchCount(matrices) <= 1 || matrices.numel() == 0) {
    return {};
  }
  if (matrices.size(-2) == matrices.size(-1)) {
    return listOf(pointersTo(matrices), cublasWorkspace());
  }
  if (batchCount(matrices) < 4) { // cuSOLVER takes a few one by one.
    return {};
  }
  return listOf(
      2 * pointersTo(matrices), batchCount(matrices) * matrices.size(-2) * sizeof(int32_t));
}

size_t pivotsOf(const Tensor& matrices) {
  return batchCount(matrices) * std::min(matrices.size(-2), matrices.size(-1)) * sizeof(int32_t);
}

} // namespace openreg::rules
