#include "native/minimal/Resize.h"

#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/native/Resize.h>
#include <ATen/native/ResizeCommon.h>

#include "runtime/Device.h"
#include "runtime/allocator/Allocator.h"

namespace openreg::native {
namespace {

/// Grows `storage` to hold a tensor of this shape. No strides means contiguous.
void reserve(
    const c10::Storage& storage,
    c10::IntArrayRef size,
    c10::IntArrayRef stride,
    size_t itemSize,
    int64_t offset) {
  at::detail::check_size_nonnegative(size);
  const size_t needed = stride.data() == nullptr
      ? at::detail::computeStorageNbytesContiguous(size, itemSize, offset)
      : at::detail::computeStorageNbytes(size, stride, itemSize, offset);
  if (needed > storage.nbytes() && std::ranges::find(size, 0) == size.end()) {
    resizeStorage(storage, needed);
  }
}

} // namespace

const at::Tensor& resize_(
    const at::Tensor& self, c10::IntArrayRef size, std::optional<c10::MemoryFormat> format) {
  TORCH_CHECK(format != c10::MemoryFormat::Preserve, "Unsupported memory format", *format);
  const auto oldBytes = static_cast<int64_t>(self.storage().nbytes());
  c10::TensorImpl& impl = *self.unsafeGetTensorImpl();
  const bool sameShape = self.sizes() == size;
  const c10::IntArrayRef stride = sameShape && !format ? self.strides() : c10::IntArrayRef();
  reserve(self.storage(), size, stride, self.itemsize(), self.storage_offset());
  if (!sameShape) {
    impl.set_sizes_contiguous(size);
  }
  if (format) {
    impl.empty_tensor_restride(*format);
  }
  const at::Context& context = at::globalContext();
  if (C10_UNLIKELY(
          context.deterministicAlgorithms() && context.deterministicFillUninitializedMemory())) {
    at::native::fill_resize_deterministic_(self, oldBytes);
  }
  return self;
}

at::Tensor& setEmpty_(at::Tensor& self) {
  const DeviceGuard guard(self.device().index());
  c10::Storage storage(c10::Storage::use_byte_size_t(), 0, &deviceAllocator(), /*resizable=*/true);
  return setStorage_(self, std::move(storage), 0, {0}, {});
}

at::Tensor& setStorage_(
    at::Tensor& self,
    c10::Storage storage,
    int64_t offset,
    c10::IntArrayRef size,
    c10::IntArrayRef stride) {
  const bool valid = storage.device() == self.device() && offset >= 0 &&
      (stride.data() == nullptr || stride.size() == size.size());
  if (valid) { // Otherwise core's check says what is wrong.
    reserve(storage, size, stride, self.itemsize(), offset);
  }
  at::native::checkSetStorage(self, std::move(storage), offset, size, stride);
  c10::TensorImpl& impl = *self.unsafeGetTensorImpl();
  impl.set_storage_offset(offset);
  if (stride.data() == nullptr) {
    impl.set_sizes_contiguous(size);
  } else {
    impl.set_sizes_and_strides(size, stride);
  }
  return self;
}

} // namespace openreg::native
