/// `occl`, the device's backend for `torch.distributed`. It follows NCCL's rules.
#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include <chrono>
#include <string>

namespace openreg::distributed {

/// `gloo` joins the same ranks, and is used by nothing else. `name` is for messages.
c10::intrusive_ptr<c10d::Backend> makeBackend(
    c10::intrusive_ptr<c10d::Backend> gloo, std::string name, std::chrono::milliseconds timeout);

/// Ends the pending calls of every group, so that the process can exit. Calls that the program has
/// waited for get their full timeout, unless it is `failing` anyway.
void finishGroups(bool failing);

} // namespace openreg::distributed
