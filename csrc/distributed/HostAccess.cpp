#include "distributed/HostAccess.h"

#include <ATen/ops/from_blob.h>

#include "runtime/Window.h"

namespace openreg::distributed {
namespace {

std::vector<DeviceBuffer> buffersOf(const Tensors& tensors) {
  std::vector<DeviceBuffer> buffers;
  buffers.reserve(tensors.size());
  for (const at::Tensor& tensor : tensors) {
    buffers.push_back(
        {const_cast<void*>(tensor.const_data_ptr()), c10::DimVector(tensor.sizes()),
         c10::DimVector(tensor.strides()), tensor.scalar_type()});
  }
  return buffers;
}

Tensors hostTensorsOf(const std::vector<DeviceBuffer>& buffers) {
  Tensors tensors;
  tensors.reserve(buffers.size());
  for (const DeviceBuffer& buffer : buffers) {
    tensors.push_back(
        at::from_blob(toWindow(buffer.data), buffer.sizes, buffer.strides, buffer.dtype));
  }
  return tensors;
}

} // namespace

std::vector<DeviceBuffer> buffersToRead(const Tensors& tensors) {
  return buffersOf(tensors);
}

std::vector<DeviceBuffer> buffersToWrite(const Tensors& tensors) {
  for (const at::Tensor& tensor : tensors) {
    tensor.mutable_data_ptr(); // A copy-on-write storage makes its copy now.
  }
  return buffersOf(tensors);
}

void withHostTensors(
    const std::vector<DeviceBuffer>& reads,
    const std::vector<DeviceBuffer>& writes,
    c10::function_ref<void(const Tensors&, const Tensors&)> action) {
  action(hostTensorsOf(reads), hostTensorsOf(writes));
}

} // namespace openreg::distributed
