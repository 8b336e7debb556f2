/// The results of a fallback call, without computing them. See Note [Dry runs].
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <memory>

#include "simulator/MetaCall.h"

namespace openreg::fit {

/// How far the sizes of a call's results can be trusted, from best to worst.
enum class Sizes : std::uint8_t {
  Exact,
  UpperBound, ///< One depends on values that are not known, and is the most that it could be.
  Unbounded, ///< The same, but it has no known bound.
};

/// A call as it went on meta tensors.
struct Shapes {
  MetaCall call;
  Sizes sizes = Sizes::Exact;
};

/// Null if the operator has no meta kernel that takes the call, whose error is then in `failure`.
std::shared_ptr<const Shapes> findShapes(
    const c10::OperatorHandle& op,
    c10::ArrayRef<c10::IValue> arguments,
    std::exception_ptr& failure);

/// For another library's meta kernel, whose result has a size that depends on values and is at
/// `most` this. Gives nothing unless `findShapes` is running that kernel.
std::optional<int64_t> chooseDynamicSize(std::optional<int64_t> most);

} // namespace openreg::fit
