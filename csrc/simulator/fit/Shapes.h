/// The results of a fallback call, without computing them. See Note [Dry runs].
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <memory>

namespace openreg::fit {

/// A call as it went on meta tensors.
struct Shapes {
  std::vector<at::Tensor> arguments; ///< One for each device tensor of the call, in order.
  c10::Stack results;
  bool isUpperBound = false; ///< A size depends on values that are not known.
};

/// Null if the operator has no meta kernel that takes the call, whose error is then in `failure`.
std::shared_ptr<const Shapes> findShapes(
    const c10::OperatorHandle& op,
    c10::ArrayRef<c10::IValue> arguments,
    std::exception_ptr& failure);

/// Allocates the results on the current device, and resizes the arguments that the call would.
c10::Stack allocateResults(const Shapes& shapes, c10::ArrayRef<c10::IValue> arguments);

} // namespace openreg::fit
