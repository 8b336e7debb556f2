#include "aten/fallback/Layouts.h"

#include <ATen/NestedTensorImpl.h>
#include <ATen/SparseCsrTensorImpl.h>
#include <ATen/SparseTensorImpl.h>
#include <ATen/quantized/QTensorImpl.h>
#include <ATen/quantized/Quantizer.h>

#include "runtime/Device.h"

namespace openreg {
namespace {

using at::detail::make_tensor;
using c10::DispatchKey;
using c10::DispatchKeySet;

at::QuantizerPtr quantizerLike(const at::Tensor& source, Counterparts to) {
  at::QuantizerPtr quantizer = implOf<at::QTensorImpl>(source).quantizer();
  const auto* channels = dynamic_cast<at::PerChannelAffineQuantizer*>(quantizer.get());
  if (channels == nullptr) {
    return quantizer;
  }
  return at::make_per_channel_affine_quantizer(
      to.part(channels->scales()), to.part(channels->zero_points()), channels->axis(),
      source.scalar_type());
}

void copyStrides(const at::Tensor& target, const at::Tensor& source) {
  target.unsafeGetTensorImpl()->set_sizes_and_strides(
      source.sizes(), source.strides(), source.storage_offset());
}

void copyCoo(const at::Tensor& target, const at::Tensor& source, Counterparts to) {
  auto& from = implOf<at::SparseTensorImpl>(source);
  const at::Tensor indices = to.part(from.indices());
  const at::Tensor values = to.part(from.values());
  auto& impl = implOf<at::SparseTensorImpl>(target);
  impl.raw_resize_(from.sparse_dim(), from.dense_dim(), from.sizes());
  impl.set_indices_and_values_unsafe(indices, values);
  impl.set_coalesced(from.coalesced());
}

void copyCompressed(const at::Tensor& target, const at::Tensor& source, Counterparts to) {
  auto& from = implOf<at::SparseCsrTensorImpl>(source);
  auto& impl = implOf<at::SparseCsrTensorImpl>(target);
  impl.set_layout(source.layout());
  impl.set_member_tensors(
      to.part(from.compressed_indices()), to.part(from.plain_indices()), to.part(from.values()),
      from.sizes());
}

} // namespace

at::Tensor rebuild(const at::Tensor& source, c10::BackendComponent backend, Counterparts to) {
  const DispatchKeySet keys = (source.key_set() & kKindKeys) | DispatchKeySet(backend);
  at::Tensor result;
  if (isPlain(source)) {
    result = make_tensor<c10::TensorImpl>(to.storage(source), keys, source.dtype());
    copyStrides(result, source);
    if (source.unsafeGetTensorImpl()->is_wrapped_number()) {
      result.unsafeGetTensorImpl()->set_wrapped_number(true);
    }
  } else if (source.is_nested()) {
    auto& from = implOf<at::native::NestedTensorImpl>(source);
    result = make_tensor<at::native::NestedTensorImpl>(
        to.storage(source), keys | DispatchKeySet(DispatchKey::AutogradNestedTensor),
        source.dtype(), from.get_nested_sizes(), from.get_nested_strides(),
        from.get_storage_offsets());
  } else if (source.is_quantized()) {
    result = make_tensor<at::QTensorImpl>(
        to.storage(source), keys, source.dtype(), quantizerLike(source, to));
    copyStrides(result, source);
  } else if (source.is_sparse()) {
    result = make_tensor<at::SparseTensorImpl>(keys, source.dtype());
    copyCoo(result, source, to);
  } else {
    TORCH_CHECK_NOT_IMPLEMENTED(
        keys.has(DispatchKey::SparseCsr), "openreg has no layout ", source.layout());
    const c10::Device device = backend == c10::BackendComponent::CPUBit
        ? c10::Device(c10::kCPU)
        : c10::Device(kOpenReg, currentDevice());
    result = make_tensor<at::SparseCsrTensorImpl>(keys, device, source.layout(), source.dtype());
    copyCompressed(result, source, to);
  }
  return result;
}

void reshapeLike(const at::Tensor& target, const at::Tensor& source, Counterparts to) {
  if (source.is_sparse()) {
    copyCoo(target, source, to);
    return;
  }
  if (source.key_set().has(DispatchKey::SparseCsr)) {
    copyCompressed(target, source, to);
    return;
  }
  c10::TensorImpl& impl = *target.unsafeGetTensorImpl();
  if (c10::Storage storage = to.storage(source); !storage.is_alias_of(target.storage())) {
    impl.set_storage_keep_dtype(std::move(storage));
  }
  if (source.is_nested()) {
    return; // Its shapes are fixed.
  }
  if (source.is_quantized()) {
    implOf<at::QTensorImpl>(target).set_quantizer_(quantizerLike(source, to));
  }
  // Only what changed, since other threads may be reading the rest.
  if (target.sizes() != source.sizes() || target.strides() != source.strides() ||
      target.storage_offset() != source.storage_offset()) {
    copyStrides(target, source);
  }
  if (target.is_conj() != source.is_conj() || target.is_neg() != source.is_neg()) {
    impl._set_conj(source.is_conj());
    impl._set_neg(source.is_neg());
  }
}

} // namespace openreg
