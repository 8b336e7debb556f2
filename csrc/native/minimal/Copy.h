/// Copies on, between, to and from devices, ordered as CUDA orders them.
#pragma once

#include <ATen/core/Tensor.h>

namespace openreg::native {

at::Tensor& copy_(at::Tensor& self, const at::Tensor& src, bool nonBlocking);

/// `copy_` from the host, without its checks: `src` has the shape of `dst`, which may overlap
/// itself.
void upload(const at::Tensor& dst, const at::Tensor& src, bool nonBlocking);

/// `value` has no dimensions and may be on any device.
at::Tensor& fillFromTensor_(at::Tensor& self, const at::Tensor& value);

/// `item()`. Waits for the current stream.
c10::Scalar readScalar(const at::Tensor& self);

} // namespace openreg::native
