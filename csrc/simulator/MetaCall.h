/// Runs an operator on meta tensors, which gives the shapes of its results without computing them.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/FunctionRef.h>

namespace openreg {

/// It holds no real tensor once it has run, so it can be kept for other calls with the same shapes.
class MetaCall {
 public:
  /// The tensors on devices of `type` get meta stand-ins. A sparse one is taken for a dense one.
  MetaCall(c10::ArrayRef<c10::IValue> arguments, c10::DeviceType type);

  /// Replaces the arguments in `stack` with the results, or throws what the meta kernel does.
  void run(const c10::OperatorHandle& op);

  /// Whether the call has changed the size of an argument.
  bool resizes(c10::ArrayRef<c10::IValue> arguments) const;

  /// Whether it has returned a view of one.
  bool returnsView() const;

  /// Resizes the real `arguments` as the call has resized their stand-ins, and returns its results.
  /// One that is no argument is a new tensor, whose values are not set. On the device, it is on the
  /// current one.
  c10::Stack allocateResults(c10::ArrayRef<c10::IValue> arguments) const;

  /// The arguments, which a caller may edit before `run`, and then the results.
  c10::Stack stack;

 private:
  bool standsIn(const at::Tensor& real) const;
  std::vector<at::Tensor> realTensors(c10::ArrayRef<c10::IValue> arguments) const;
  at::Tensor allocateLike(const at::Tensor& meta) const;

  c10::DeviceType type_;
  std::vector<at::Tensor> standIns_; ///< In the order of `realTensors`.
};

} // namespace openreg
