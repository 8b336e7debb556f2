// Softmax from float16 to float32. Core's composites convert the input first, on any device but
// CUDA, which doubles the call's memory.
#include <ATen/ops/_log_softmax.h>
#include <ATen/ops/_softmax.h>
#include <torch/library.h>

namespace openreg {
namespace {

template <at::Tensor (*kernel)(const at::Tensor&, int64_t, bool)>
at::Tensor softmaxTo(const at::Tensor& input, int64_t dim, std::optional<c10::ScalarType> dtype) {
  const bool halfToFloat = input.scalar_type() == at::kHalf && dtype == at::kFloat;
  return kernel(dtype && !halfToFloat ? input.to(*dtype) : input, dim, halfToFloat);
}

void registerSoftmaxes(torch::Library& library) {
  library.impl("softmax.int", softmaxTo<at::_softmax>);
  library.impl("log_softmax.int", softmaxTo<at::_log_softmax>);
}

} // namespace

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, m) {
  registerSoftmaxes(m);
}

// Inference mode skips the key above.
TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  registerSoftmaxes(m);
}

} // namespace openreg
