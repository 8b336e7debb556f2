// Device time for `torch.autograd.profiler.profile` without `use_kineto`, which asks for an event
// before and after each operator.
#include <c10/util/ApproximateClock.h>
#include <torch/csrc/profiler/stubs/base.h>

#include "runtime/Device.h"
#include "runtime/Error.h"
#include "runtime/Stream.h"

namespace openreg::profiler {
namespace {

using torch::profiler::impl::ProfilerVoidEventStub;

/// It goes straight to the driver: these events are not the program's, so no handler may take
/// them for its ordering, and no graph may capture them.
struct EventTimer final : torch::profiler::impl::ProfilerStubs {
  void record(
      c10::DeviceIndex* device, ProfilerVoidEventStub* event, int64_t* hostTime) const override {
    if (inBadFork()) {
      return; // A `DataLoader`'s worker inherits the profiler, but reports nothing.
    }
    const Stream stream = currentStream();
    orEvent_t created = nullptr;
    check(orEventCreate(&created, orEventDefault));
    event->reset(created, [](orEvent_t dead) { checkOrWarn(orEventDestroy(dead)); });
    if (device != nullptr) {
      *device = stream.deviceIndex();
    }
    if (hostTime != nullptr) {
      *hostTime = c10::getTime();
    }
    check(orEventRecord(created, stream.handle()));
  }

  /// In microseconds. Zero for a block that ends on another device than it began on.
  float elapsed(
      const ProfilerVoidEventStub* first, const ProfilerVoidEventStub* second) const override {
    auto* const start = static_cast<orEvent_t>(first->get());
    auto* const end = static_cast<orEvent_t>(second->get());
    check(orEventSynchronize(start));
    check(orEventSynchronize(end));
    float milliseconds = 0;
    const orError_t result = orEventElapsedTime(&milliseconds, start, end);
    if (result != orErrorDeviceMismatch) {
      check(result);
    }
    return milliseconds * 1000;
  }

  void onEachDevice(std::function<void(int)> action) const override {
    for (c10::DeviceIndex device = 0; device < deviceCount(); ++device) {
      const DeviceGuard guard(device);
      action(device);
    }
  }

  void synchronize() const override {
    synchronizeDevice(-1);
  }

  bool enabled() const override {
    return true;
  }

  // Markers for a vendor's own profiler, of which this device has none.
  void mark(const char* /*name*/) const override {}
  void rangePush(const char* /*name*/) const override {}
  void rangePop() const override {}
};

[[maybe_unused]] const bool timerIsRegistered = [] {
  torch::profiler::impl::registerPrivateUse1Methods(new EventTimer());
  return true;
}();

} // namespace
} // namespace openreg::profiler
