// The operators that a backend must have before the fallback can serve the rest: allocation,
// views, resizing and copies. Views only edit metadata, so they use core's own kernels.
#include <ATen/ops/_nested_view_from_buffer_native.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/is_set_to_native.h>
#include <ATen/ops/set_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_as_complex_native.h>
#include <ATen/ops/view_as_real_native.h>
#include <ATen/ops/view_native.h>
#include <torch/library.h>

#include "native/minimal/Copy.h"
#include "native/minimal/Factory.h"
#include "native/minimal/Resize.h"

namespace openreg {
namespace {

/// Core's list of dense backends leaves PrivateUse1 out. Without this, `Module.to` would replace
/// parameters instead of moving them, which unties shared weights and orphans optimizers.
bool hasCompatibleShallowCopyType(const at::Tensor& self, const at::Tensor& from) {
  const auto asCpu = [](const at::Tensor& tensor) {
    return tensor.is_privateuseone()
        ? tensor.key_set().remove_backend(c10::BackendComponent::PrivateUse1Bit) |
            c10::DispatchKeySet(c10::BackendComponent::CPUBit)
        : tensor.key_set();
  };
  const auto bothHave = [&](c10::DispatchKey key) {
    return asCpu(self).has(key) && asCpu(from).has(key);
  };
  // Not sparse COO, whose shallow copy asserts on core's list again.
  return self.key_set() == from.key_set() || bothHave(c10::DispatchKey::CPU) ||
      bothHave(c10::DispatchKey::SparseCsrCPU);
}

} // namespace

// LITERALINCLUDE START: minimal.
TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  m.impl("empty.memory_format", TORCH_FN(native::empty));
  m.impl("empty_strided", TORCH_FN(native::emptyStrided));
  m.impl("_efficientzerotensor", TORCH_FN(native::zeroTensor));

  m.impl("as_strided", TORCH_FN(at::native::as_strided_tensorimpl));
  m.impl("view", TORCH_FN(at::native::view));
  m.impl("_reshape_alias", TORCH_FN(at::native::_reshape_alias));
  m.impl("unfold", TORCH_FN(at::native::unfold));
  m.impl("view_as_real", TORCH_FN(at::native::view_as_real));
  m.impl("view_as_complex", TORCH_FN(at::native::view_as_complex));
  m.impl("_nested_view_from_buffer", TORCH_FN(at::native::_nested_view_from_buffer));

  m.impl("resize_", TORCH_FN(native::resize_));
  m.impl("set_", TORCH_FN(native::setEmpty_));
  m.impl(
      "set_.source_Storage",
      static_cast<at::Tensor& (*)(at::Tensor&, at::Storage)>(at::native::set_));
  m.impl("set_.source_Storage_storage_offset", TORCH_FN(native::setStorage_));
  m.impl("set_.source_Tensor", TORCH_FN(at::native::set_tensor_));
  m.impl("is_set_to", TORCH_FN(at::native::is_set_to));

  m.impl("copy_", TORCH_FN(native::copy_));
  m.impl("fill_.Tensor", TORCH_FN(native::fillFromTensor_));
  m.impl("_local_scalar_dense", TORCH_FN(native::readScalar));
  m.impl("record_stream", TORCH_FN(native::recordStream));
  m.impl("_has_compatible_shallow_copy_type", TORCH_FN(hasCompatibleShallowCopyType));
}
// LITERALINCLUDE END: minimal.

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, m) {
  m.impl("_has_compatible_shallow_copy_type", TORCH_FN(hasCompatibleShallowCopyType));
}

} // namespace openreg
