#include "integrations/distributed/HostAccess.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/from_blob.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "aten/fallback/Staging.h"
#include "runtime/Error.h"
#include "runtime/Window.h"

namespace openreg::distributed {
namespace {

template <typename ToHost>
Tensors hostTensorsOf(const std::vector<DeviceBuffer>& buffers, const ToHost& toHost) {
  Tensors tensors;
  tensors.reserve(buffers.size());
  for (const DeviceBuffer& buffer : buffers) {
    tensors.push_back(at::from_blob(toHost(buffer), buffer.sizes, buffer.strides, buffer.dtype));
  }
  return tensors;
}

/// From a buffer's first byte to the end of its last.
size_t spanOf(const DeviceBuffer& buffer) {
  return at::detail::computeStorageNbytes(
      buffer.sizes, buffer.strides, c10::elementSize(buffer.dtype));
}

/// Copies on the host of all that some buffers span. Those that overlap share one.
class HostCopies {
 public:
  HostCopies(const std::vector<DeviceBuffer>& reads, const std::vector<DeviceBuffer>& writes) {
    std::map<char*, char*> spans;
    for (const auto* buffers : {&reads, &writes}) {
      for (const DeviceBuffer& buffer : *buffers) {
        if (const size_t size = spanOf(buffer); size > 0) {
          char* const first = static_cast<char*>(buffer.data);
          spans[first] = std::max(spans[first], first + size, std::less<>());
        }
      }
    }
    for (auto span = spans.begin(); span != spans.end();) {
      auto [first, end] = *span;
      for (++span; span != spans.end() && span->first < end; ++span) {
        end = std::max(end, span->second);
      }
      const at::TensorBase& copy = copies_[first] = at::detail::empty_cpu({end - first}, at::kByte);
      check(orMemcpy(copy.mutable_data_ptr(), first, copy.nbytes()));
    }
  }

  char* operator()(const DeviceBuffer& buffer) const {
    if (spanOf(buffer) == 0) {
      return nullptr;
    }
    char* const first = static_cast<char*>(buffer.data);
    const auto& [base, copy] = *std::prev(copies_.upper_bound(first));
    return static_cast<char*>(copy.mutable_data_ptr()) + (first - base);
  }

  /// Leaves the gaps between the elements alone: another stream may be writing them.
  void store(const DeviceBuffer& buffer) const {
    const char* const host = (*this)(buffer);
    if (host == nullptr) {
      return;
    }
    c10::DimVector dims(buffer.sizes.size());
    std::iota(dims.begin(), dims.end(), 0);
    std::ranges::sort(dims, {}, [&](int64_t dim) { return buffer.strides[dim]; });
    int64_t length = 1; // Of the runs of neighbouring elements, which begin at `starts`.
    std::vector<int64_t> starts{0};
    for (const int64_t dim : dims) {
      if (buffer.strides[dim] == length) {
        length *= buffer.sizes[dim];
        continue;
      }
      const int64_t count = std::ssize(starts);
      for (int64_t i = count; i < count * buffer.sizes[dim]; ++i) {
        starts.push_back(starts[i - count] + buffer.strides[dim]);
      }
    }
    const auto item = static_cast<int64_t>(c10::elementSize(buffer.dtype));
    for (const int64_t start : starts) {
      check(orMemcpy(
          static_cast<char*>(buffer.data) + (start * item), host + (start * item), length * item));
    }
  }

 private:
  std::map<char*, at::TensorBase> copies_; ///< By device address.
};

} // namespace

std::vector<DeviceBuffer> buffersToRead(const Tensors& tensors) {
  std::vector<DeviceBuffer> buffers;
  buffers.reserve(tensors.size());
  for (const at::Tensor& tensor : tensors) {
    buffers.push_back(
        {const_cast<void*>(tensor.const_data_ptr()), c10::DimVector(tensor.sizes()),
         c10::DimVector(tensor.strides()), tensor.scalar_type()});
  }
  return buffers;
}

std::vector<DeviceBuffer> buffersToWrite(const Tensors& tensors) {
  for (const at::Tensor& tensor : tensors) {
    tensor.mutable_data_ptr(); // A copy-on-write storage makes its copy now.
  }
  return buffersToRead(tensors);
}

void withHostTensors(
    const std::vector<DeviceBuffer>& reads,
    const std::vector<DeviceBuffer>& writes,
    c10::function_ref<void(const Tensors&, const Tensors&)> action) {
  if (currentStaging().sharesMemory()) {
    const auto inPlace = [](const DeviceBuffer& buffer) { return toWindow(buffer.data); };
    action(hostTensorsOf(reads, inPlace), hostTensorsOf(writes, inPlace));
    return;
  }
  const HostCopies copies(reads, writes);
  action(hostTensorsOf(reads, copies), hostTensorsOf(writes, copies));
  for (const DeviceBuffer& buffer : writes) {
    copies.store(buffer);
  }
}

} // namespace openreg::distributed
