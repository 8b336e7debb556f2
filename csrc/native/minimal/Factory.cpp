#include "native/minimal/Factory.h"

#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/native/TensorFactories.h>

#include "runtime/Device.h"
#include "runtime/allocator/Allocator.h"

namespace openreg::native {
namespace {

constexpr c10::DispatchKeySet kKeys(c10::DispatchKey::PrivateUse1);

/// Checks the options that every factory takes, and returns the device.
c10::DeviceIndex checkOptions(std::optional<c10::Device> device, std::optional<bool> pinMemory) {
  TORCH_CHECK(!pinMemory.value_or(false), "Only dense CPU tensors can be pinned");
  return resolveDevice(device ? device->index() : c10::DeviceIndex{-1});
}

at::Tensor fillIfDeterministic(at::Tensor tensor) {
  const at::Context& context = at::globalContext();
  if (C10_UNLIKELY(
          context.deterministicAlgorithms() && context.deterministicFillUninitializedMemory())) {
    at::native::fill_empty_deterministic_(tensor);
  }
  return tensor;
}

} // namespace

// LITERALINCLUDE START: empty.
at::Tensor allocate(
    c10::IntArrayRef size, c10::ScalarType dtype, std::optional<c10::MemoryFormat> format) {
  checkDtypeSupported(dtype);
  return at::detail::empty_generic(size, &deviceAllocator(), kKeys, dtype, format);
}

at::Tensor empty(
    c10::IntArrayRef size,
    std::optional<c10::ScalarType> dtype,
    std::optional<c10::Layout> /*layout*/,
    std::optional<c10::Device> device,
    std::optional<bool> pinMemory,
    std::optional<c10::MemoryFormat> format) {
  const DeviceGuard guard(checkOptions(device, pinMemory));
  return fillIfDeterministic(allocate(size, c10::dtype_or_default(dtype), format));
}
// LITERALINCLUDE END: empty.

at::Tensor allocateStrided(c10::IntArrayRef size, c10::IntArrayRef stride, c10::ScalarType dtype) {
  checkDtypeSupported(dtype);
  return at::detail::empty_strided_generic(size, stride, &deviceAllocator(), kKeys, dtype);
}

at::Tensor emptyStrided(
    c10::IntArrayRef size,
    c10::IntArrayRef stride,
    std::optional<c10::ScalarType> dtype,
    std::optional<c10::Layout> /*layout*/,
    std::optional<c10::Device> device,
    std::optional<bool> pinMemory) {
  const DeviceGuard guard(checkOptions(device, pinMemory));
  return fillIfDeterministic(allocateStrided(size, stride, c10::dtype_or_default(dtype)));
}

at::Tensor zeroTensor(
    c10::IntArrayRef size,
    std::optional<c10::ScalarType> dtype,
    std::optional<c10::Layout> /*layout*/,
    std::optional<c10::Device> device,
    std::optional<bool> pinMemory) {
  checkDtypeSupported(c10::dtype_or_default(dtype));
  at::native::ZeroTensorAllocator nothing({kOpenReg, checkOptions(device, pinMemory)});
  at::Tensor zeros = at::detail::empty_generic(
      size, &nothing, kKeys.add(c10::DispatchKey::ZeroTensor), c10::dtype_or_default(dtype),
      std::nullopt);
  zeros.storage().unsafeGetStorageImpl()->set_allocator(&deviceAllocator()); // Outlives this call.
  return zeros;
}

void recordStream(at::Tensor& self, c10::Stream stream) {
  deviceAllocator().recordStream(self.storage().data_ptr(), stream);
}

size_t checkedExtent(const at::TensorBase& tensor) {
  int64_t last = tensor.storage_offset();
  const c10::IntArrayRef sizes = tensor.sizes();
  const c10::IntArrayRef strides = tensor.strides();
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    last += (sizes[dim] - 1) * strides[dim];
  }
  const size_t extent = (last + 1) * tensor.itemsize();
  TORCH_CHECK(
      extent <= tensor.storage().nbytes(), "A tensor of shape ", sizes, " needs ", extent,
      " bytes, but its storage has been resized to ", tensor.storage().nbytes());
  return extent;
}

} // namespace openreg::native
