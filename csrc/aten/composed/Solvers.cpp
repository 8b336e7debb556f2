// Options of the linear solvers that only CUDA has. See Adapters.h.
#include <ATen/ops/arange.h>
#include <ATen/ops/linalg_solve_triangular.h>
#include <ATen/ops/lu_unpack.h>
#include <ATen/ops/zeros.h>

#include "aten/composed/Adapters.h"
#include "aten/composed/Composed.h"

namespace openreg::adapters {
namespace {

using at::Tensor;

/// Overwrites each matrix with its two factors, by splitting it into four blocks.
void factorInPlace(const Tensor& matrices) {
  const int64_t steps = std::min(matrices.size(-2), matrices.size(-1));
  if (steps == 0) {
    return;
  }
  if (steps == 1) {
    matrices.slice(-2, 1).div_(matrices.slice(-2, 0, 1).slice(-1, 0, 1));
    return;
  }
  const int64_t half = steps / 2;
  const Tensor corner = matrices.slice(-2, 0, half).slice(-1, 0, half);
  const Tensor right = matrices.slice(-2, 0, half).slice(-1, half);
  const Tensor below = matrices.slice(-2, half).slice(-1, 0, half);
  factorInPlace(matrices.slice(-1, 0, half));
  right.copy_(
      at::linalg_solve_triangular(
          corner, right, /*upper=*/false, /*left=*/true, /*unitriangular=*/true));
  factorInPlace(matrices.slice(-2, half).slice(-1, half).sub_(below.matmul(right)));
}

/// The factors, the pivots, and the number of the first zero on each diagonal, or else zero.
std::vector<Tensor> factorWithoutPivots(const Tensor& matrices) {
  TORCH_CHECK(
      matrices.dim() >= 2,
      "torch.lu_factor: Expected tensor with 2 or more dimensions. Got size: ", matrices.sizes(),
      " instead");
  TORCH_CHECK_NOT_IMPLEMENTED(
      matrices.itemsize() >= 4 && (matrices.is_floating_point() || matrices.is_complex()),
      "\"lu_factor\" not implemented for '", matrices.scalar_type(), "'");
  const Tensor factors = matrices.mT().clone(at::MemoryFormat::Contiguous).mT();
  factorInPlace(factors);
  const Tensor isZero = factors.diagonal(0, -2, -1).eq(0);
  const int64_t steps = isZero.size(-1);
  const Tensor firstZero = isZero.cumsum(-1).eq(0).sum(-1).add_(1).remainder_(steps + 1);
  factors.masked_fill_(factors.isnan(), 0); // As CUDA does, after a division of zero by zero.
  const Tensor pivots = at::arange(1, steps + 1, at::kInt).expand_as(isZero).contiguous();
  return {factors, pivots, firstZero.to(at::kInt)};
}

} // namespace

/// `(A, full_matrices, compute_uv, driver)`. The drivers differ only in speed and precision.
void anySvdDriver(const HostCall& call, Next next) {
  c10::IValue& driver = call.arguments()[3];
  if (driver.isString()) {
    const std::string name = driver.toStringRef();
    TORCH_CHECK(
        name == "gesvd" || name == "gesvdj" || name == "gesvda",
        "torch.linalg.svd: unknown svd driver ", name, " in svd_cusolver computation.");
    driver = c10::IValue();
  }
  next();
}

/// `linalg_lu_factor_ex(A, pivot, check_errors)` or `linalg_lu(A, pivot)`, with three results.
void luWithoutPivots(const HostCall& call, Next next) {
  const std::span<c10::IValue> arguments = call.arguments();
  if (arguments[1].toBool()) {
    next();
    return;
  }
  const ComposedScope scope(call.op);
  std::vector<Tensor> results = factorWithoutPivots(arguments[0].toTensor());
  if (call.op.schema().name() == "aten::linalg_lu") {
    const auto [permutation, lower, upper] =
        at::lu_unpack(results[0], results[1], /*unpack_data=*/true, /*unpack_pivots=*/false);
    results = {permutation, lower, upper};
  } else if (arguments[2].toBool()) {
    TORCH_CHECK(
        !results[2].any().item<bool>(),
        "torch.linalg.lu_factor_ex: U has a zero on its diagonal, and using it on lu_solve would "
        "result in a division by zero.");
  }
  if (call.op.schema().arguments().back().is_out()) {
    const std::span<c10::IValue> outputs = arguments.last(results.size());
    for (size_t index = 0; index < results.size(); ++index) {
      results[index] = writeOut(outputs[index].toTensor(), results[index]);
    }
  }
  torch::jit::drop(call.stack, arguments.size());
  call.stack.insert(call.stack.end(), results.begin(), results.end());
}

} // namespace openreg::adapters
