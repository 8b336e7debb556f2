#pragma once

#include "aten/fallback/FallbackPlan.h"

namespace openreg::graph {

/// The results of a fallback call, on the current device and with nothing in them. Resizes the
/// `written` arguments as the call would. Reads and writes no device memory, and leaves the
/// generators alone. See Note [Capturing the fallback].
c10::Stack emptyResults(
    const FallbackPlan& plan,
    const c10::OperatorHandle& op,
    c10::ArrayRef<c10::IValue> arguments,
    c10::ArrayRef<at::Tensor> written);

} // namespace openreg::graph
