#include "native/minimal/WindowTensor.h"

#include <ATen/quantized/QTensorImpl.h>

#include "native/minimal/Factory.h"
#include "runtime/Window.h"

namespace openreg::native {

at::Tensor overWindow(const at::Tensor& tensor) {
  using at::detail::make_tensor;
  c10::Storage storage(
      c10::Storage::use_byte_size_t(), tensor.numel() == 0 ? 0 : checkedExtent(tensor),
      c10::DataPtr(toWindow(tensor.storage().data_ptr().get()), c10::kCPU));
  at::Tensor view = tensor.is_quantized()
      ? make_tensor<at::QTensorImpl>(
            std::move(storage), c10::DispatchKeySet(c10::DispatchKey::QuantizedCPU), tensor.dtype(),
            tensor.quantizer())
      : make_tensor<c10::TensorImpl>(
            std::move(storage), c10::DispatchKeySet(c10::DispatchKey::CPU), tensor.dtype());
  c10::TensorImpl& impl = *view.unsafeGetTensorImpl();
  impl.set_sizes_and_strides(tensor.sizes(), tensor.strides(), tensor.storage_offset());
  if (tensor.is_conj() || tensor.is_neg()) {
    impl._set_conj(tensor.is_conj());
    impl._set_neg(tensor.is_neg());
  }
  return view;
}

at::Tensor writableOverWindow(const at::Tensor& tensor) {
  tensor.storage().mutable_data(); // A copy-on-write storage makes its copy now.
  return overWindow(tensor);
}

at::Tensor snapshotOf(const at::Tensor& host) {
  const BareDispatch bare;
  // Nothing can change a Python number, and a copy of it would promote as a tensor does.
  return host.unsafeGetTensorImpl()->is_wrapped_number() ? host : host.clone();
}

} // namespace openreg::native
