/// `occl`, the device's backend for `torch.distributed`. It follows NCCL's rules.
#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include <chrono>
#include <string>
#include <vector>

namespace openreg::distributed {

/// Makes the backend of a new group, whose `members` are global ranks. `rank` is one of its own.
using Connect = c10::intrusive_ptr<c10d::Backend> (*)(
    const c10::intrusive_ptr<c10d::Store>& store,
    int64_t rank,
    const std::vector<uint64_t>& members,
    std::chrono::milliseconds timeout);

/// `gloo` joins the same ranks, and is used by nothing else. `name` is for messages.
c10::intrusive_ptr<c10d::Backend> makeBackend(
    c10::intrusive_ptr<c10d::Backend> gloo,
    std::string name,
    std::vector<uint64_t> members,
    std::chrono::milliseconds timeout,
    Connect connect);

/// Ends the pending calls of every group, so that the process can exit. Calls that the program has
/// waited for get their full timeout, unless it is `failing` anyway.
void finishGroups(bool failing);

} // namespace openreg::distributed
