// What sparse tensors need beyond the CPU's operators.
#include <ATen/native/DispatchStub.h>
#include <ATen/ops/baddbmm.h>
#include <ATen/ops/linalg_solve.h>

#include "aten/composed/Composed.h"

namespace openreg {
namespace {

using at::Tensor;
using c10::Scalar;

/// The position of each column of `indices` in a contiguous tensor of `shape`.
Tensor flattenIndices(const Tensor& indices, c10::IntArrayRef shape) {
  Tensor positions = indices[0].clone();
  for (int64_t dim = 1; dim < indices.size(0); ++dim) {
    positions.mul_(shape[dim]).add_(indices[dim]);
  }
  return positions;
}

// Compressed sparse operands, at the cost of dense ones.

Tensor& denseOut(Tensor& out, const Tensor& result) {
  TORCH_CHECK(
      out.layout() == at::kStrided, composedName(), ": expected 'out' to be strided, but got ",
      out.layout());
  return writeOut(out, result);
}

Tensor& sparseBmmOut(const Tensor& left, const Tensor& right, Tensor& out) {
  return denseOut(out, left.to_dense().bmm(right.to_dense()));
}

Tensor& sparseBaddbmmOut(
    const Tensor& self,
    const Tensor& left,
    const Tensor& right,
    const Scalar& beta,
    const Scalar& alpha,
    Tensor& out) {
  return denseOut(
      out, at::baddbmm(self.to_dense(), left.to_dense(), right.to_dense(), beta, alpha));
}

Tensor sparseSolve(const Tensor& matrix, const Tensor& values, bool left) {
  return at::linalg_solve(matrix.to_dense(), values, left);
}

} // namespace

TORCH_LIBRARY_IMPL(aten, SparseCsrPrivateUse1, m) {
  m.impl("bmm.out", composed<sparseBmmOut>());
  m.impl("baddbmm.out", composed<sparseBaddbmmOut>());
  m.impl("_spsolve", composed<sparseSolve>());
}

} // namespace openreg

namespace at::native {

// Core calls this stub outside any operator, when it checks that indices are coalesced, as
// `torch.load` does. The symbol is exported, but the header that declares it is not installed.
DECLARE_DISPATCH(decltype(&openreg::flattenIndices), flatten_indices_stub)
REGISTER_PRIVATEUSE1_DISPATCH(flatten_indices_stub, &openreg::flattenIndices)

} // namespace at::native
