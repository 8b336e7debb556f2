#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <variant>

#include "runtime/Stream.h"
#include "simulator/machine/Executable.h"
#include "simulator/machine/Memory.h"

namespace openreg::machine {

/// A tensor, or the bits of a number or of an address.
using Argument = std::variant<at::Tensor, int64_t>;

/// Queues a kernel. The grid is within CUDA's limits, and not empty. `residentPrograms` is as in
/// `Arguments`. A tensor that the kernel uses is on the stream's device, or pinned.
void launchProgram(
    const std::shared_ptr<const Executable>& executable,
    const Coordinates& grid,
    int64_t residentPrograms,
    const Stream& stream,
    c10::ArrayRef<Argument> values);

/// For each word that points into a live allocation, a tensor of the bytes from there to its end.
/// The tensor does not own them.
std::vector<std::optional<at::Tensor>> findTensors(const std::vector<int64_t>& words);

} // namespace openreg::machine
