// openreg::custom_abs: an operator that PyTorch does not have, defined by the backend.
#include <ATen/ops/abs.h>
#include <ATen/ops/empty_like.h>
#include <torch/library.h>

namespace openreg {
namespace {

/// As for `abs`, the magnitude of a complex number is real.
at::Tensor emptyResult(const at::Tensor& input) {
  return at::empty_like(input, input.options().dtype(c10::toRealValueType(input.scalar_type())));
}

at::Tensor customAbs(const at::Tensor& input) {
  at::Tensor result = emptyResult(input);
  return at::abs_out(result, input);
}

} // namespace

// LITERALINCLUDE START: custom-operator.
TORCH_LIBRARY_FRAGMENT(openreg, m) {
  m.def("custom_abs(Tensor input) -> Tensor");
}

TORCH_LIBRARY_IMPL(openreg, PrivateUse1, m) {
  m.impl("custom_abs", TORCH_FN(customAbs));
}

// Fake tensors and torch.compile learn the result's shape, strides and dtype from this kernel.
TORCH_LIBRARY_IMPL(openreg, Meta, m) {
  m.impl("custom_abs", TORCH_FN(emptyResult));
}
// LITERALINCLUDE END: custom-operator.

} // namespace openreg
