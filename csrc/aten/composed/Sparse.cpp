// What sparse tensors need beyond the CPU's operators.
#include <ATen/ops/baddbmm.h>
#include <ATen/ops/linalg_solve.h>

#include "aten/composed/Composed.h"

namespace openreg {
namespace {

using at::Tensor;
using c10::Scalar;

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
