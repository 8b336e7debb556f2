// Fourier transforms of 16-bit floats. CUDA returns bfloat16's in float32, and float16's in half
// precision if the lengths are powers of two. Core's composites refuse both on other devices before
// any kernel is called, so they are converted above them.
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <bit>
#include <numeric>
#include <span>

namespace openreg {
namespace {

bool isHalfPrecision(const c10::IValue& value) {
  return value.isTensor() && value.toTensor().defined() &&
      c10::toRealValueType(value.toTensor().scalar_type()) == at::kHalf;
}

std::vector<int64_t> integersIn(const c10::IValue& value) {
  if (value.isNone()) {
    return {};
  }
  return value.isList() ? value.toIntVector() : std::vector{value.toInt()};
}

/// The lengths that are transformed. `arguments` start with the input, the lengths and the
/// dimensions.
std::vector<int64_t> signalSizes(
    std::string_view name, const c10::Stack& arguments, const at::Tensor& result) {
  std::vector<int64_t> given = integersIn(arguments[1]);
  if (name == "aten::stft") {
    return given;
  }
  std::vector<int64_t> dims = integersIn(arguments[2]);
  if (arguments[2].isNone()) {
    dims.resize(given.empty() ? result.dim() : given.size());
    std::iota(dims.begin(), dims.end(), -std::ssize(dims));
  }
  std::vector<int64_t> sizes;
  std::ranges::transform(
      dims, std::back_inserter(sizes), [&](int64_t d) { return result.size(d); });
  // The result of a real signal has only half of the last.
  if (!sizes.empty() &&
      (name.starts_with("aten::fft_rfft") || name.starts_with("aten::fft_ihfft"))) {
    const bool isGiven = !given.empty() && given.back() > 0;
    sizes.back() = isGiven ? given.back() : arguments[0].toTensor().size(dims.back());
  }
  return sizes;
}

void widenThenDecompose(const c10::OperatorHandle& op, c10::Stack* stack) {
  const std::vector<c10::Argument>& parameters = op.schema().arguments();
  const std::span arguments = std::span(*stack).last(parameters.size());
  const bool isHalf = isHalfPrecision(arguments.front());
  const c10::Stack given = isHalf ? c10::Stack(arguments.begin(), arguments.end()) : c10::Stack();
  for (size_t index = 0; index < arguments.size(); ++index) {
    c10::IValue& value = arguments[index];
    const bool isBFloat16 = value.isTensor() && value.toTensor().dtype() == at::kBFloat16;
    if (isHalf ? isHalfPrecision(value) : isBFloat16 && !parameters[index].is_out()) {
      value = value.toTensor().to(value.toTensor().is_complex() ? at::kComplexFloat : at::kFloat);
    }
  }
  op.callBoxedForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd, *stack);
  if (!isHalf) {
    return;
  }
  const at::Tensor wide = stack->back().toTensor();
  const std::vector<int64_t> sizes = signalSizes(op.operator_name().name, given, wide);
  TORCH_CHECK(
      std::ranges::all_of(sizes, [](uint64_t size) { return std::has_single_bit(size); }),
      "cuFFT only supports dimensions whose sizes are powers of two when computing in half "
      "precision, but got a signal size of",
      c10::IntArrayRef(sizes));
  stack->back() = parameters.back().is_out()
      ? given.back().toTensor().resize_(wide.sizes()).copy_(wide)
      : wide.to(wide.is_complex() ? at::kComplexHalf : at::kHalf);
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
