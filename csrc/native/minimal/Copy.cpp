#include "native/minimal/Copy.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/TensorIterator.h>
#include <ATen/ops/_local_scalar_dense_native.h>
#include <ATen/ops/copy_native.h>
#include <ATen/ops/empty_like.h>

#include "native/minimal/Factory.h"
#include "native/minimal/WindowTensor.h"
#include "runtime/Device.h"
#include "runtime/HostSync.h"
#include "runtime/Launch.h"
#include "runtime/allocator/HostAllocator.h"

namespace openreg::native {
namespace {

constexpr std::string_view kOp = "aten::copy_";

/// Whether one memcpy turns `src` into `dst`.
bool sameBytes(const at::Tensor& dst, const at::Tensor& src) {
  return dst.dtype() == src.dtype() && dst.is_conj() == src.is_conj() &&
      dst.is_neg() == src.is_neg() && dst.sizes() == src.sizes() &&
      ((dst.is_contiguous() && src.is_contiguous()) ||
       (dst.is_non_overlapping_and_dense() && dst.strides() == src.strides()));
}

/// PORT(copy): the kernel for strides, broadcasting and casts borrows the CPU's. Write your own.
void launchCopy(const at::Tensor& dst, const at::Tensor& src, const Stream& stream) {
  at::Tensor to = writableOverWindow(dst);
  at::Tensor from = overWindow(src);
  launch(
      {kOp, {&src}, {&dst}, LaunchKind::Copy}, stream,
      [to = std::move(to), from = std::move(from)]() mutable {
        const BareDispatch bare;
        at::native::copy_(to, from);
      });
}

/// Between devices the copy runs on the source's stream, and each stream waits for the other.
void copyOnDevices(const at::Tensor& dst, const at::Tensor& src) {
  const Stream source = currentStream(src.device().index());
  if (dst.device() == src.device()) {
    launchCopy(dst, src, source);
    return;
  }
  const Stream target = currentStream(dst.device().index());
  source.wait(target);
  launchCopy(dst, src, source);
  target.wait(source);
}

/// One memcpy between the host and a device.
void transfer(const at::Tensor& dst, const at::Tensor& src, bool nonBlocking) {
  const at::Tensor& host = dst.is_cpu() ? dst : src;
  const at::Tensor& device = dst.is_cpu() ? src : dst;
  checkedExtent(host);
  checkedExtent(device);
  const Stream stream = currentStream(device.device().index());
  if (!nonBlocking) {
    declareSync(kOp);
  }
  submit(
      {.what = {kOp, {&src}, {&dst}, LaunchKind::Copy},
       .stream = stream,
       .copy = Memcpy{dst.mutable_data_ptr(), src.const_data_ptr(), dst.nbytes()}});
  if (!nonBlocking) {
    finishSync(stream);
  } else if (!recordHostUse(host.storage().data_ptr(), stream)) {
    if (isPinned(host.const_data_ptr())) {
      stream.synchronize(); // It is not ours to keep alive.
    } else if (dst.is_cpu()) {
      finishSync(stream); // As on CUDA, a copy to pageable memory blocks.
    }
  }
}

/// An uninitialized tensor on `device` with the shape, dtype and order of `model`, without gaps.
at::Tensor denseLike(const at::Tensor& model, c10::Device device) {
  at::Tensor dense = at::empty_like(model, model.options().device(device));
  dense._set_conj(false);
  dense._set_neg(false);
  return dense;
}

/// Casts are done on the host, so that the device need not have the other dtype, unless the host
/// must not wait.
bool deviceCanHold(const at::Tensor& host, const at::Tensor& device, bool nonBlocking) {
  return host.is_non_overlapping_and_dense() && !host.is_conj() && !host.is_neg() &&
      (host.dtype() == device.dtype() ||
       (nonBlocking && !settings().unsupportedDtypes[static_cast<size_t>(host.scalar_type())]));
}

void download(const at::Tensor& dst, const at::Tensor& src, bool nonBlocking) {
  if (sameBytes(dst, src)) {
    transfer(dst, src, nonBlocking);
    return;
  }
  if (deviceCanHold(dst, src, nonBlocking)) {
    const at::Tensor gathered = denseLike(dst, src.device());
    copyOnDevices(gathered, src);
    transfer(dst, gathered, nonBlocking);
    return;
  }
  const at::Tensor staged = denseLike(src, c10::kCPU);
  download(staged, src, /*nonBlocking=*/false);
  dst.copy_(staged);
}

/// `tensor` with one element of each dimension that it repeats.
at::Tensor withoutRepeats(const at::Tensor& tensor, c10::IntArrayRef strides) {
  at::Tensor result = tensor;
  for (int64_t dim = 0; dim < tensor.dim(); ++dim) {
    if (strides[dim] == 0 && tensor.size(dim) > 1) {
      result = result.narrow(dim, 0, 1);
    }
  }
  return result;
}

/// The CPU's errors, thrown now and not by the kernel.
void checkCopy(const at::Tensor& dst, const at::Tensor& src) {
  at::assert_no_internal_overlap(dst);
  at::assert_no_partial_overlap(dst, src);
  if (dst.sizes() != src.sizes() && !at::is_expandable_to(src.sizes(), dst.sizes())) {
    at::TensorIteratorConfig()
        .add_output(dst)
        .add_const_input(src)
        .resize_outputs(false)
        .check_all_same_dtype(false)
        .check_all_same_device(false)
        .build();
  }
  const auto isOrdinary = [](c10::ScalarType dtype) {
    return dtype <= c10::kBool || dtype == c10::kBFloat16;
  };
  if (!isOrdinary(dst.scalar_type()) || !isOrdinary(src.scalar_type()) ||
      (src.is_complex() && !dst.is_complex())) {
    // Some of these casts do not exist, and one warns. A single element finds out.
    at::Tensor to = at::detail::empty_cpu({1}, dst.scalar_type());
    const at::Tensor from = at::detail::empty_cpu({1}, src.scalar_type());
    std::memset(from.mutable_data_ptr(), 0, from.nbytes());
    at::native::copy_(to, from);
  }
}

} // namespace

void upload(const at::Tensor& dst, const at::Tensor& src, bool nonBlocking) {
  if (sameBytes(dst, src)) {
    transfer(dst, src, nonBlocking);
    return;
  }
  const at::Tensor target = withoutRepeats(dst, dst.strides());
  at::Tensor source = withoutRepeats(src, dst.strides());
  if (!nonBlocking || !deviceCanHold(source, dst, nonBlocking)) {
    source = denseLike(target, c10::kCPU).copy_(source);
  }
  if (sameBytes(target, source)) {
    transfer(target, source, nonBlocking);
    return;
  }
  const at::Tensor packed = denseLike(source, dst.device());
  transfer(packed, source, nonBlocking);
  copyOnDevices(target, packed);
}

at::Tensor& copy_(at::Tensor& self, const at::Tensor& src, bool nonBlocking) {
  TORCH_CHECK(
      !self._is_zerotensor(),
      "ZeroTensors are immutable. Please materialize the tensor using `.clone()`, if you want a "
      "mutable zero tensor.");
  if (src._is_zerotensor()) {
    return self.zero_();
  }
  if (self.is_same(src)) {
    return self;
  }
  const auto isForeign = [](const at::Tensor& tensor) {
    return !tensor.is_cpu() && !tensor.is_privateuseone();
  };
  if (isForeign(self) || isForeign(src)) {
    return self.copy_(src.cpu());
  }
  // As on the CPU, this is allowed even if the tensor overlaps itself.
  if (self.is_alias_of(src) && self.storage_offset() == src.storage_offset() &&
      self.sizes() == src.sizes() && self.strides() == src.strides() &&
      self.dtype() == src.dtype() && self.is_conj() == src.is_conj() &&
      self.is_neg() == src.is_neg()) {
    return self;
  }
  checkCopy(self, src);
  if (self.numel() == 0) {
    return self;
  }
  if (src.is_cpu()) {
    upload(self, src.sizes() == self.sizes() ? src : src.expand(self.sizes()), nonBlocking);
  } else if (self.is_cpu()) {
    download(self, src, nonBlocking);
  } else {
    copyOnDevices(self, src);
  }
  return self;
}

at::Tensor& fillFromTensor_(at::Tensor& self, const at::Tensor& value) {
  TORCH_CHECK(
      value.dim() == 0, "fill_ only supports 0-dimension value tensor but got tensor with ",
      value.dim(), " dimensions.");
  if (self.device() != value.device()) {
    return self.fill_(value.item());
  }
  return self.copy_(self.is_alias_of(value) ? value.clone() : value);
}

c10::Scalar readScalar(const at::Tensor& self) {
  TORCH_CHECK(self.numel() > 0, "_local_scalar_dense: Empty tensor not supported");
  checkedExtent(self);
  const at::Tensor host = at::detail::empty_cpu({}, self.scalar_type());
  const Stream stream = currentStream(self.device().index());
  declareSync("aten::item");
  // Of the kind `Kernel`, since the value is used, which that of a copy need not be.
  submit(
      {.what = {"aten::item", {&self}},
       .stream = stream,
       .copy = Memcpy{host.mutable_data_ptr(), self.const_data_ptr(), self.itemsize()}});
  finishSync(stream);
  return at::native::_local_scalar_dense_cpu(host);
}

} // namespace openreg::native
