/// CPU kernels that write `out=` as if it had the strides that they would have given it. That puts
/// the values in the wrong places, and overwrites the gaps between them.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <optional>

namespace openreg {

/// The functional overload, if `op` is the `out=` one of such a kernel.
std::optional<c10::OperatorHandle> findSaferOverload(const c10::OperatorHandle& op);

/// If any tensor on `stack` is not contiguous, calls `functional`, copies its results to the
/// outputs and returns true. Otherwise it leaves `stack` alone.
bool writeThroughCopy(
    const c10::OperatorHandle& op, const c10::OperatorHandle& functional, c10::Stack& stack);

} // namespace openreg
