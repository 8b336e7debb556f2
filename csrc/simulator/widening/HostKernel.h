#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <functional>

namespace openreg::widening {

/// A faster kernel than the CPU's, for the CPU tensors on `stack`. Returns false to decline a call.
using HostKernel = std::function<bool(const c10::OperatorHandle& op, c10::Stack& stack)>;

} // namespace openreg::widening
