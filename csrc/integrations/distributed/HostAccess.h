/// How the transport, which is host code, reaches device memory.
///
/// Nothing else in this folder touches that memory. Like the fallback, it works on copies where the
/// host cannot address the device's bytes.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

#include <vector>

namespace openreg::distributed {

using Tensors = std::vector<at::Tensor>;

/// Where a tensor's elements are. It owns nothing, so a kernel may capture it.
struct DeviceBuffer {
  void* data;
  c10::DimVector sizes;
  c10::DimVector strides;
  c10::ScalarType dtype;
};

std::vector<DeviceBuffer> buffersToRead(const Tensors& tensors);
std::vector<DeviceBuffer> buffersToWrite(const Tensors& tensors);

/// Calls `action` with a CPU tensor for each buffer. A buffer that is in both lists is the same
/// memory in both. For use inside a kernel.
void withHostTensors(
    const std::vector<DeviceBuffer>& reads,
    const std::vector<DeviceBuffer>& writes,
    c10::function_ref<void(const Tensors& reads, const Tensors& writes)> action);

} // namespace openreg::distributed
