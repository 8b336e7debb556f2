// Fourier transforms of bfloat16, which CUDA computes and returns in float32. Core's composites
// refuse that dtype on other devices before any kernel is called, so it is converted above them.
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

namespace openreg {
namespace {

void widenThenDecompose(const c10::OperatorHandle& op, c10::Stack* stack) {
  const std::vector<c10::Argument>& arguments = op.schema().arguments();
  for (size_t index = 0; index < arguments.size(); ++index) {
    c10::IValue& value = torch::jit::peek(*stack, index, arguments.size());
    if (value.isTensor() && value.toTensor().defined() &&
        value.toTensor().scalar_type() == at::kBFloat16 && !arguments[index].is_out()) {
      value = value.toTensor().to(at::kFloat);
    }
  }
  op.callBoxedForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd, *stack);
}

void registerTransforms(torch::Library& library) {
  const auto add = [&](const std::string& name) {
    library.impl(name.c_str(), torch::CppFunction::makeFromBoxedFunction<&widenThenDecompose>());
  };
  for (const char* transform : {"fft", "ifft", "rfft", "irfft", "hfft", "ihfft"}) {
    for (const char* dimensions : {"", "2", "n"}) {
      add(c10::str("fft_", transform, dimensions));
      add(c10::str("fft_", transform, dimensions, ".out"));
    }
  }
  add("stft");
  add("stft.center");
}

} // namespace

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, m) {
  registerTransforms(m);
}

// Inference mode skips the key above.
TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  registerTransforms(m);
}

} // namespace openreg
