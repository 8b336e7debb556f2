// Fourier transforms of 16-bit floats. CUDA returns bfloat16's in float32, and float16's in half
// precision. On other devices core's composites take only complex32, so the rest are converted
// above them.
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/_fft_c2c.h>
#include <ATen/ops/_fft_r2c.h>
#include <ATen/ops/constant_pad_nd.h>
#include <torch/library.h>

#include <numeric>
#include <span>

#include "aten/composed/Composed.h"
#include "aten/rules/Vocabulary.h"

namespace openreg::spectral {
namespace {

using at::Tensor;

/// The arguments of a transform, `(self, n, dim, norm)`, in which the two may be lists.
struct Signal {
  explicit Signal(std::span<c10::IValue> arguments) : values(arguments[0].toTensor()) {
    const auto integersIn = [](const c10::IValue& value) {
      return value.isInt() ? c10::DimVector{value.toInt()} : rules::integersOf(value);
    };
    const c10::DimVector lengths = integersIn(arguments[1]);
    dims = integersIn(arguments[2]);
    if (arguments[2].isNone()) {
      dims.resize(lengths.empty() ? values.dim() : lengths.size());
      std::iota(dims.begin(), dims.end(), -std::ssize(dims));
    }
    TORCH_CHECK(
        !dims.empty() && (lengths.empty() || lengths.size() == dims.size()),
        "A transform needs at least one dimension, and a length for each if it has any");
    for (size_t index = 0; index < dims.size(); ++index) {
      dims[index] = c10::maybe_wrap_dim(dims[index], values.dim(), /*wrap_scalar=*/false);
      TORCH_CHECK(std::ranges::count(dims, dims[index]) == 1, "FFT dims must be unique");
      if (!lengths.empty() && lengths[index] != -1) {
        resize(dims[index], lengths[index]);
      }
    }
    norm = arguments[3].toOptional<std::string>().value_or("backward");
    TORCH_CHECK(
        norm == "backward" || norm == "forward" || norm == "ortho",
        "Invalid normalization mode: \"", norm, "\"");
  }

  void resize(int64_t dim, int64_t length) {
    TORCH_CHECK(length > 0, "Invalid number of data points (", length, ") specified");
    if (length <= values.size(dim)) {
      values = values.narrow(dim, 0, length);
      return;
    }
    c10::DimVector padding(2 * (values.dim() - dim), 0);
    padding.back() = length - values.size(dim);
    values = at::constant_pad_nd(values, padding);
  }

  /// As `_fft_r2c` numbers them: no scaling, by the root of the length, or by the length.
  int64_t scaling(bool isForward) const {
    if (norm == "ortho") {
      return 1;
    }
    return (norm == "forward") == isForward ? 2 : 0;
  }

  Tensor values;
  c10::DimVector dims;
  std::string norm;
};

/// The inverse transform of a real signal is the conjugate of the forward one.
Tensor transformRealSignal(std::string_view name, const Signal& signal) {
  const bool isForward = !name.starts_with('i');
  const int64_t scaling = signal.scaling(isForward);
  const c10::IntArrayRef dims = signal.dims;
  if (isForward || dims.size() == 1) {
    const bool isOneSided = name != "fft" && name != "ifft";
    const Tensor result = at::_fft_r2c(signal.values, dims, scaling, isOneSided);
    return isForward ? result : result.conj();
  }
  const Tensor half =
      at::_fft_r2c(signal.values, dims.back(), scaling, /*onesided=*/true).conj_physical();
  return at::_fft_c2c(half, dims.slice(0, dims.size() - 1), scaling, /*forward=*/false);
}

bool takesRealSignal(std::string_view name) {
  return name == "fft" || name == "ifft" || name.starts_with("rfft") || name.starts_with("ihfft");
}

void transform(const c10::OperatorHandle& op, c10::Stack* stack) {
  const std::span arguments = std::span(*stack).last(op.schema().arguments().size());
  const std::string_view name =
      std::string_view(op.schema().name()).substr(std::size("aten::fft_") - 1);
  const Tensor input = arguments[0].toTensor();
  const bool isShort = rules::hasDtype(input, {at::kHalf, at::kBFloat16});
  if (isShort && takesRealSignal(name)) {
    Tensor result = transformRealSignal(name, Signal(arguments));
    if (op.schema().arguments().back().is_out()) {
      const ComposedScope scope(op, Steps::Recorded);
      result = writeOut(arguments.back().toTensor(), result);
    }
    torch::jit::drop(*stack, arguments.size());
    stack->emplace_back(std::move(result));
    return;
  }
  if (isShort) {
    arguments[0] =
        input.to(input.scalar_type() == at::kHalf ? at::kComplexHalf : at::kComplexFloat);
  }
  op.callBoxedForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd, *stack);
}

void registerTransforms(torch::Library& library) {
  using torch::CppFunction;
  for (const char* kind : {"fft", "ifft", "rfft", "irfft", "hfft", "ihfft"}) {
    for (const char* ending : {"", "2", "n", ".out", "2.out", "n.out"}) {
      const std::string name = c10::str("fft_", kind, ending);
      library.impl(name.c_str(), CppFunction::makeFromBoxedFunction<&transform>());
    }
  }
}

} // namespace

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, m) {
  registerTransforms(m);
}

// Inference mode skips the key above.
TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  registerTransforms(m);
}

} // namespace openreg::spectral
