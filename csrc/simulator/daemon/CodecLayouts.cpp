// Tensors of each layout, as metadata around storages and plain tensors.
#include <ATen/NestedTensorImpl.h>
#include <ATen/SparseCsrTensorImpl.h>
#include <ATen/SparseTensorImpl.h>
#include <ATen/quantized/QTensorImpl.h>
#include <ATen/quantized/Quantizer.h>

#include "aten/fallback/Layouts.h"
#include "simulator/daemon/Codec.h"

namespace openreg::daemon {
namespace {

using at::Tensor;
using at::detail::make_tensor;
using c10::DispatchKey;

// In place of a tensor's number.
constexpr size_t kUndefined = -1;
constexpr size_t kDescribedNext = -2;

} // namespace

void Codec::writeTensor(Writer& out, const Tensor& tensor) {
  if (!tensor.defined()) {
    out.put(kUndefined);
  } else if (
      const auto [number, isNew] = tensors_.add(tensor.unsafeGetTensorImpl(), tensor); isNew) {
    out.put(kDescribedNext);
    describe(out, tensor);
  } else {
    out.put(number);
  }
}

Tensor Codec::readTensor(Reader& in) {
  const auto number = in.get<size_t>();
  if (number != kDescribedNext) {
    return number == kUndefined ? Tensor() : tensors().at(number);
  }
  Tensor tensor = build(in);
  tensors_.add(tensor.unsafeGetTensorImpl(), tensor);
  return tensor;
}

void Codec::describe(Writer& out, const Tensor& tensor) {
  TORCH_CHECK_NOT_IMPLEMENTED(
      tensor.is_cpu() && !tensor.is_mkldnn(), "openreg has no layout ", tensor.layout());
  out.put((tensor.key_set() & kKindKeys).raw_repr(), tensor.scalar_type());
  if (tensor.is_sparse()) {
    const auto& impl = implOf<at::SparseTensorImpl>(tensor);
    out.putArray(impl.sizes());
    out.put(impl.sparse_dim(), impl.coalesced());
    describe(out, impl.indices());
    describe(out, impl.values());
  } else if (tensor.key_set().has(DispatchKey::SparseCsr)) {
    const auto& impl = implOf<at::SparseCsrTensorImpl>(tensor);
    out.putArray(impl.sizes());
    out.put(tensor.layout());
    describe(out, impl.compressed_indices());
    describe(out, impl.plain_indices());
    describe(out, impl.values());
  } else if (tensor.is_nested()) {
    const auto& impl = implOf<at::native::NestedTensorImpl>(tensor);
    describeStorage(out, tensor);
    describe(out, impl.get_nested_sizes());
    describe(out, impl.get_nested_strides());
    describe(out, impl.get_storage_offsets());
  } else {
    describeStorage(out, tensor);
    out.putArray(tensor.sizes());
    out.putArray(tensor.strides());
    out.put(tensor.storage_offset(), tensor.unsafeGetTensorImpl()->is_wrapped_number());
    if (tensor.is_quantized()) {
      describeQuantizer(out, tensor);
    }
  }
  out.put(!isPlain(tensor) && tensor.requires_grad()); // The sparse reductions ask.
}

Tensor Codec::build(Reader& in) {
  const auto keys = c10::DispatchKeySet(c10::DispatchKeySet::RAW, in.get<uint64_t>()) |
      c10::DispatchKeySet(c10::BackendComponent::CPUBit);
  const auto dtype = c10::scalarTypeToTypeMeta(in.get<c10::ScalarType>());
  Tensor tensor;
  if (keys.has(DispatchKey::Sparse)) {
    const auto sizes = in.getArray<int64_t>();
    const auto sparseDims = in.get<int64_t>();
    const auto coalesced = in.get<bool>();
    const std::array parts{build(in), build(in)};
    tensor = make_tensor<at::SparseTensorImpl>(keys, dtype);
    auto& impl = implOf<at::SparseTensorImpl>(tensor);
    impl.raw_resize_(sparseDims, std::ssize(sizes) - sparseDims, c10::IntArrayRef(sizes));
    impl.set_indices_and_values_unsafe(parts[0], parts[1]);
    impl.set_coalesced(coalesced);
  } else if (keys.has(DispatchKey::SparseCsr)) {
    const auto sizes = in.getArray<int64_t>();
    tensor = make_tensor<at::SparseCsrTensorImpl>(keys, c10::kCPU, in.get<c10::Layout>(), dtype);
    const std::array parts{build(in), build(in), build(in)};
    implOf<at::SparseCsrTensorImpl>(tensor).set_member_tensors(parts[0], parts[1], parts[2], sizes);
  } else if (keys.has(DispatchKey::NestedTensor)) {
    c10::Storage storage = storages().at(in.get<size_t>());
    const std::array parts{build(in), build(in), build(in)};
    tensor = make_tensor<at::native::NestedTensorImpl>(
        std::move(storage), keys | c10::DispatchKeySet(DispatchKey::AutogradNestedTensor), dtype,
        parts[0], parts[1], parts[2]);
  } else {
    c10::Storage storage = storages().at(in.get<size_t>());
    const auto sizes = in.getArray<int64_t>();
    const auto strides = in.getArray<int64_t>();
    const auto offset = in.get<int64_t>();
    const auto isNumber = in.get<bool>();
    tensor = keys.has(DispatchKey::Quantized)
        ? make_tensor<at::QTensorImpl>(
              std::move(storage), keys, dtype, buildQuantizer(in, dtype.toScalarType()))
        : make_tensor<c10::TensorImpl>(std::move(storage), keys, dtype);
    tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides, offset);
    if (isNumber) {
      tensor.unsafeGetTensorImpl()->set_wrapped_number(true);
    }
  }
  if (in.get<bool>() && !tensor.is_inference()) {
    tensor.set_requires_grad(true);
  }
  return tensor;
}

void Codec::describeStorage(Writer& out, const Tensor& tensor) {
  const size_t number = addStorage(tensor.storage());
  described_.insert(number);
  out.put(number);
}

void Codec::describeQuantizer(Writer& out, const Tensor& tensor) {
  const at::QuantizerPtr quantizer = tensor.quantizer();
  const auto* whole = dynamic_cast<at::PerTensorAffineQuantizer*>(quantizer.get());
  const auto* channels = dynamic_cast<at::PerChannelAffineQuantizer*>(quantizer.get());
  out.put(whole != nullptr, channels != nullptr);
  if (whole != nullptr) {
    out.put(whole->scale(), whole->zero_point());
  } else if (channels != nullptr) {
    out.put(channels->axis());
    describe(out, channels->scales());
    describe(out, channels->zero_points());
  }
}

at::QuantizerPtr Codec::buildQuantizer(Reader& in, c10::ScalarType dtype) {
  const auto isWhole = in.get<bool>();
  const auto hasChannels = in.get<bool>();
  if (isWhole) {
    const auto scale = in.get<double>();
    return at::make_per_tensor_affine_quantizer(scale, in.get<int64_t>(), dtype);
  }
  if (hasChannels) {
    const auto axis = in.get<int64_t>();
    const std::array parts{build(in), build(in)};
    return at::make_per_channel_affine_quantizer(parts[0], parts[1], axis, dtype);
  }
  return at::make_unknown_quantizer(dtype);
}

} // namespace openreg::daemon
