/// Note [Composed operators]
///
/// Libraries, and core itself, treat any device but the CPU as CUDA, and call operators that have
/// no CPU kernel to fall back to. This folder writes them in terms of other operators, on device
/// tensors. They need nothing of the hardware, and speed up as those operators get native kernels.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <torch/library.h>

#include <optional>

namespace openreg {

/// Whether autograd sees the calls that a composed operator makes.
enum class Steps : std::uint8_t {
  Hidden, ///< As a real kernel's work is. The operator's own derivative applies.
  Recorded, ///< For a kernel at the autograd key. The gradient is that of the steps.
};

/// The scope of one composed call. It checks the devices of the arguments on `stack`, and keeps
/// autocast from the calls made inside it.
class ComposedScope {
 public:
  ComposedScope(
      const c10::OperatorHandle& op, const c10::Stack& stack, Steps steps = Steps::Hidden);
  /// For a step of the fallback, which has checked the devices.
  explicit ComposedScope(const c10::OperatorHandle& op, Steps steps = Steps::Hidden);
  ComposedScope(const ComposedScope&) = delete;
  ComposedScope& operator=(const ComposedScope&) = delete;
  ~ComposedScope();

 private:
  c10::impl::ExcludeDispatchKeyGuard excluded_;
  const std::string* outerName_;
};

template <auto* function, Steps steps = Steps::Hidden>
void callComposed(const c10::OperatorHandle& op, c10::Stack* stack) {
  static const auto kernel = c10::KernelFunction::makeFromUnboxedFunction(TORCH_FN(function));
  const ComposedScope scope(op, *stack, steps);
  kernel.callBoxed(op, c10::DispatchKeySet(), stack);
}

/// A kernel that calls `function` inside a `ComposedScope`.
template <auto* function, Steps steps = Steps::Hidden>
torch::CppFunction composed() {
  return torch::CppFunction::makeFromBoxedFunction<&callComposed<function, steps>>();
}

/// An absent tensor arrives as either an empty optional or an undefined tensor.
inline bool given(const std::optional<at::Tensor>& tensor) {
  return tensor && tensor->defined();
}

/// `tensor` in the dtype to compute in: float32 for the 16-bit floats. Other dtypes are returned
/// as they are, not copied.
at::Tensor widened(const at::Tensor& tensor);

/// `tensor.to(dtype)`, without the cost of a dispatch when there is nothing to do.
inline at::Tensor narrowed(const at::Tensor& tensor, c10::ScalarType dtype) {
  return tensor.scalar_type() == dtype ? tensor : tensor.to(dtype);
}

// These throw an error that names the operator being composed and `argument`. An undefined
// tensor passes.

void checkShape(const at::Tensor& tensor, const char* argument, c10::IntArrayRef shape);
void checkDims(const at::Tensor& tensor, const char* argument, int64_t dims);
void checkDtype(const at::Tensor& tensor, const char* argument, c10::ScalarType dtype);
void checkFloating(const at::Tensor& tensor, const char* argument);

/// Resizes an `out=` argument, which must have the dtype of `result`, and copies `result` to it.
at::Tensor& writeOut(at::Tensor& out, const at::Tensor& result);

/// The operator that this thread is composing, for error messages.
const std::string& composedName();

} // namespace openreg
