#include "aten/fallback/StandIns.h"

#include "aten/fallback/Layouts.h"
#include "native/minimal/Factory.h"
#include "runtime/Device.h"

namespace openreg {
namespace {

constexpr auto kHost = c10::BackendComponent::CPUBit;
constexpr auto kDevice = c10::BackendComponent::PrivateUse1Bit;

/// The same memory as `tensor`, as a plain tensor with no conjugate or negative bit. For other
/// layouts, the bytes of the whole storage.
at::Tensor rawView(const at::Tensor& tensor) {
  const bool plain = isPlain(tensor);
  at::Tensor view = at::detail::make_tensor<c10::TensorImpl>(
      c10::Storage(tensor.storage()),
      c10::DispatchKeySet(tensor.is_cpu() ? c10::DispatchKey::CPU : c10::DispatchKey::PrivateUse1),
      plain ? tensor.dtype() : caffe2::TypeMeta::Make<uint8_t>());
  if (plain) {
    view.unsafeGetTensorImpl()->set_sizes_and_strides(
        tensor.sizes(), tensor.strides(), tensor.storage_offset());
  } else {
    view.unsafeGetTensorImpl()->set_sizes_contiguous(
        static_cast<int64_t>(tensor.storage().nbytes()));
  }
  return view;
}

} // namespace

at::Tensor StandIns::toHost(const at::Tensor& device) {
  return makeStandIn(device, /*whole=*/!isPlain(device));
}

c10::Storage StandIns::toHost(const c10::Storage& device) {
  const c10::Storage& host = pairStorage(device).host;
  if (device.nbytes() > 0) {
    staging_.load(host, device, 0, device.nbytes());
    traffic_ += device.nbytes();
  }
  return host;
}

const Pairs<c10::Storage>::Pair& StandIns::pairStorage(const c10::Storage& device) {
  if (const auto* pair = storages_.find(device)) {
    return *pair;
  }
  ++argumentStorages_;
  return storages_.add({device, staging_.standIn(device), device.nbytes()});
}

/// Layouts other than the plain one are loaded whole: their views and resizes fall back too.
c10::Storage StandIns::loadStorageOf(const at::Tensor& device, bool whole) {
  if (whole) {
    return toHost(device.storage());
  }
  const c10::Storage& host = pairStorage(device.storage()).host;
  if (device.numel() > 0 && !device._is_zerotensor()) {
    const size_t begin = device.storage_offset() * device.itemsize();
    const size_t end = native::checkedExtent(device);
    staging_.load(host, device.storage(), begin, end);
    traffic_ += end - begin;
  }
  return host;
}

at::Tensor StandIns::makeStandIn(const at::Tensor& device, bool whole) {
  if (const auto* pair = tensors_.find(device)) {
    return pair->host;
  }
  at::Tensor host = rebuild(
      device, kHost,
      {.storage = [&](const at::Tensor& tensor) { return loadStorageOf(tensor, whole); },
       // A quantized tensor keeps its scales where they were made.
       .part = [&](const at::Tensor& part) { return part.is_cpu() ? part : toHost(part); }});
  // The sparse reductions compute what their backward needs only for such a tensor.
  if (!isPlain(device) && device.requires_grad() && !host.is_inference()) {
    host.set_requires_grad(true);
  }
  tensors_.add({device, host});
  return host;
}

void StandIns::followResizes() {
  for (const auto& pair : storages_.all()) {
    if (pair.host.nbytes() != pair.loadedSize) {
      staging_.followResize(pair.host, pair.device);
    }
  }
}

void StandIns::writeBack(const at::Tensor& device) {
  const at::Tensor host = tensors_.find(device)->host;
  writeBack(device, host);
}

void StandIns::writeBack(const at::Tensor& device, const at::Tensor& host) {
  reshapeLike(
      device, host,
      {.storage = [&](const at::Tensor& tensor) { return storageOnDevice(tensor, false); },
       .part =
           [&](const at::Tensor& part) {
             at::Tensor result = makeResult(part, /*sole=*/false);
             writeBack(result, part);
             return result;
           }});
  if (host.has_storage()) {
    store(host, device);
  }
}

void StandIns::store(const at::Tensor& host, const at::Tensor& device) {
  const auto* pair = storages_.find(host.storage());
  const bool isArgument = pair != nullptr && pair < storages_.all().data() + argumentStorages_;
  if (!isArgument || host.numel() == 0) {
    return;
  }
  traffic_ += isPlain(host) ? host.nbytes() : host.storage().nbytes();
  if (!staging_.sharesMemory()) {
    staging_.store(rawView(host), rawView(device));
  }
}

at::Tensor StandIns::toDevice(const at::Tensor& host) {
  return makeResult(host, host.use_count() == 1);
}

at::Tensor StandIns::makeResult(const at::Tensor& host, bool sole) {
  if (const auto* pair = tensors_.find(host);
      pair != nullptr && pair->device.get_device() == currentDevice()) {
    return pair->device;
  }
  checkDtypeSupported(host.scalar_type());
  if (host._is_zerotensor()) {
    return native::zeroTensor(host.sizes(), host.scalar_type(), {}, {}, {});
  }
  at::Tensor device = rebuild(
      host, kDevice,
      {.storage = [&](const at::Tensor& tensor) { return storageOnDevice(tensor, sole); },
       .part = [&](const at::Tensor& part) { return makeResult(part, /*sole=*/false); }});
  if (!sole) {
    tensors_.add({device, host});
  }
  return device;
}

c10::Storage StandIns::storageOnDevice(const at::Tensor& host, bool sole) {
  const c10::Storage& storage = host.storage();
  if (const auto* pair = storages_.find(storage);
      pair != nullptr && pair->device.device().index() == currentDevice()) {
    return pair->device;
  }
  sole = sole && storage.use_count() == 1;
  traffic_ += storage.nbytes();
  c10::Storage device = staging_.toDevice(storage, sole);
  if (!sole) {
    storages_.add({device, storage});
  }
  return device;
}

} // namespace openreg
