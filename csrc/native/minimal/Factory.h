/// New tensors, and the memory behind them.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

namespace openreg::native {

/// Unwritten memory on the current device: `at::empty` for a kernel, without the dispatcher.
at::Tensor allocate(
    c10::IntArrayRef size,
    c10::ScalarType dtype,
    std::optional<c10::MemoryFormat> format = std::nullopt);
at::Tensor allocateStrided(c10::IntArrayRef size, c10::IntArrayRef stride, c10::ScalarType dtype);

at::Tensor empty(
    c10::IntArrayRef size,
    std::optional<c10::ScalarType> dtype,
    std::optional<c10::Layout> layout,
    std::optional<c10::Device> device,
    std::optional<bool> pinMemory,
    std::optional<c10::MemoryFormat> format);

at::Tensor emptyStrided(
    c10::IntArrayRef size,
    c10::IntArrayRef stride,
    std::optional<c10::ScalarType> dtype,
    std::optional<c10::Layout> layout,
    std::optional<c10::Device> device,
    std::optional<bool> pinMemory);

/// Autograd's tensor of zeros, which has no memory.
at::Tensor zeroTensor(
    c10::IntArrayRef size,
    std::optional<c10::ScalarType> dtype,
    std::optional<c10::Layout> layout,
    std::optional<c10::Device> device,
    std::optional<bool> pinMemory);

void recordStream(at::Tensor& self, c10::Stream stream);

/// The offset just past the last byte of a non-empty `tensor`. Throws if its storage has been
/// shrunk below that, as sharded training does between uses.
size_t checkedExtent(const at::TensorBase& tensor);

} // namespace openreg::native
