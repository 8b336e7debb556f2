#include <c10/core/CPUAllocator.h>

#include "aten/fallback/Staging.h"
#include "native/minimal/Copy.h"
#include "runtime/Device.h"
#include "runtime/Error.h"
#include "runtime/allocator/Allocator.h"

namespace openreg {
namespace {

struct CopyStaging final : Staging {
  /// Pages that are never loaded are never touched, so a small view of a large storage is cheap.
  c10::Storage standIn(const c10::Storage& device) const override {
    return {
        c10::Storage::use_byte_size_t(), device.sym_nbytes(), c10::GetCPUAllocator(),
        device.resizable()};
  }

  // LITERALINCLUDE START: staging-load.
  void load(const c10::Storage& host, const c10::Storage& device, size_t begin, size_t end)
      const override {
    check(orMemcpy(
        static_cast<char*>(host.mutable_data()) + begin,
        static_cast<const char*>(device.data()) + begin, end - begin));
  }
  // LITERALINCLUDE END: staging-load.

  /// The written tensor is stored afterwards, and the other bytes are already on the device.
  void followResize(const c10::Storage& host, const c10::Storage& device) const override {
    resizeStorage(device, host.nbytes());
  }

  /// Element by element: another stream may be writing the gaps between them.
  void store(const at::Tensor& host, const at::Tensor& device) const override {
    native::upload(device, host, /*nonBlocking=*/false);
    currentStream(device.device().index()).synchronize();
  }

  c10::Storage toDevice(const c10::Storage& host, bool /*sole*/) const override {
    c10::Storage device(
        c10::Storage::use_byte_size_t(), static_cast<int64_t>(host.nbytes()), &deviceAllocator(),
        /*resizable=*/true);
    const Stream stream = currentStream();
    if (host.nbytes() > 0) {
      check(orMemcpyAsync(device.mutable_data(), host.data(), host.nbytes(), stream.handle()));
      stream.synchronize();
    }
    return device;
  }

  bool sharesMemory() const override {
    return false;
  }
};

} // namespace

const Staging& copyStaging() {
  static const auto& staging = *new CopyStaging();
  return staging;
}

} // namespace openreg
