// Dropout. `native_dropout` is the one random operator without a generator argument, so the
// fallback would draw from the CPU's generator. These draw through `bernoulli_` instead.
#include <ATen/core/Tensor.h>
#include <ATen/ops/dropout_native.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/native_dropout_native.h>
#include <torch/library.h>

namespace openreg {
namespace {

/// Core would call `native_dropout` for a device, which rounds differently from the formula that
/// it uses for the CPU. Autograd sees through this one.
at::Tensor dropout(const at::Tensor& input, double p, bool train) {
  if (!train || !(p > 0 && p < 1) || input.sym_numel() == 0) {
    return at::native::dropout(input, p, train);
  }
  at::Tensor noise = at::empty_like(input, c10::toRealValueType(input.scalar_type()));
  return input.mul(noise.bernoulli_(1 - p).div_(1 - p));
}

} // namespace

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, m) {
  m.impl("dropout", TORCH_FN(dropout));
}

// Despite their names, both of core's kernels only call other operators.
TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  m.impl("dropout", TORCH_FN(dropout)); // Inference mode skips autograd's key.
  m.impl("native_dropout", TORCH_FN(at::native::native_dropout_cpu));
}

TORCH_LIBRARY_IMPL(aten, NestedTensorPrivateUse1, m) {
  m.impl("native_dropout", TORCH_FN(at::native::native_dropout_nested));
}

} // namespace openreg
