/// Changing a tensor's shape or storage in place. On failure the tensor is unchanged.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

namespace openreg::native {

const at::Tensor& resize_(
    const at::Tensor& self, c10::IntArrayRef size, std::optional<c10::MemoryFormat> format);

at::Tensor& setEmpty_(at::Tensor& self);

at::Tensor& setStorage_(
    at::Tensor& self,
    c10::Storage storage,
    int64_t offset,
    c10::IntArrayRef size,
    c10::IntArrayRef stride);

} // namespace openreg::native
