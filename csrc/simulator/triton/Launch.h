#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <variant>

#include "runtime/Stream.h"
#include "simulator/triton/Program.h"

namespace openreg::triton {

/// A tensor, or the bits of a number or of an address.
using Argument = std::variant<at::Tensor, int64_t>;

/// Queues a kernel. The grid is within CUDA's limits, and not empty.
void launchProgram(
    const std::shared_ptr<const Program>& program,
    const Coordinates& grid,
    const Stream& stream,
    c10::ArrayRef<Argument> values);

} // namespace openreg::triton
