// What the backend gains from a device whose memory the host can address.
#include <c10/core/CPUAllocator.h>

#include "aten/fallback/Chain.h"
#include "aten/fallback/FallbackPlan.h"
#include "aten/fallback/Staging.h"
#include "runtime/Error.h"
#include "runtime/allocator/Allocator.h"
#include "runtime/handlers/CacheObserver.h"
#include "runtime/handlers/StartObserver.h"
#include "simulator/window/Faults.h"
#include "simulator/window/HostMemory.h"
#include "simulator/window/IdlePages.h"
#include "simulator/window/Mapping.h"
#include "simulator/window/Redirect.h"

namespace openreg {
namespace {

void releaseStorage(void* storage) {
  c10::raw::intrusive_ptr::decref(static_cast<c10::StorageImpl*>(storage));
}

/// No copies: stand-ins lie over the window. See Note [Adopting results].
struct WindowStaging final : Staging {
  /// It keeps `device` alive, in case a third party's kernel holds on to its argument.
  c10::Storage standIn(const c10::Storage& device) const override {
    c10::DataPtr data(
        toWindow(device.data_ptr().get()), c10::Storage(device).unsafeReleaseStorageImpl(),
        releaseStorage, c10::kCPU);
    return {
        c10::Storage::use_byte_size_t(), device.nbytes(), std::move(data), c10::GetCPUAllocator(),
        device.resizable()};
  }

  void load(
      const c10::Storage& /*host*/,
      const c10::Storage& /*device*/,
      size_t /*begin*/,
      size_t /*end*/) const override {}

  void followResize(const c10::Storage& host, const c10::Storage& device) const override {
    const size_t size = host.nbytes();
    const bool adopt = isRedirected(host.data_ptr());
    device.set_data_ptr_noswap(
        adopt ? adoptRedirected(host.mutable_data_ptr())
              : std::move(copyStaging().toDevice(host, false).mutable_data_ptr()));
    device.set_nbytes(size);
  }

  void store(const at::Tensor& /*host*/, const at::Tensor& /*device*/) const override {}

  c10::Storage toDevice(const c10::Storage& host, bool sole) const override {
    if (!sole || !isRedirected(host.data_ptr())) {
      return copyStaging().toDevice(host, sole);
    }
    return {
        c10::Storage::use_byte_size_t(), host.nbytes(), adoptRedirected(host.mutable_data_ptr()),
        &deviceAllocator(),
        /*resizable=*/true};
  }

  bool sharesMemory() const override {
    return true;
  }
};

struct WindowObserver final : StartObserver, CacheObserver {
  void onStart() override {
    check(orGetWindow(&window));
    installFaultHandler();
  }

  void onLargeBlock(const char* pointer, size_t size, bool taken) override {
    limitIdlePages(pointer, size, taken);
  }

  void onReservedChange(ptrdiff_t size) override {
    noteReserved(size);
  }
};

struct ResultsOnDevice final : FallbackHandler {
  ResultsOnDevice() : FallbackHandler(Tier::Memory) {}

  FallbackStep stepFor(const c10::OperatorHandle& /*op*/) override {
    return [](const HostCall& call, Next next) {
      // Another library's kernel may cache what it allocates, which must not be device memory.
      const RedirectGuard redirect(call.plan.isAten ? call.resultStream : nullptr);
      next();
    };
  }
};

bool attachWindow() {
  static auto& observer = *new WindowObserver();
  startObservers.attach(observer);
  cacheObservers.attach(observer);
  fallbackHandlers.attach(*new ResultsOnDevice());
  return offerStaging(*new WindowStaging());
}

[[maybe_unused]] const bool windowIsAttached = attachWindow();

} // namespace
} // namespace openreg
