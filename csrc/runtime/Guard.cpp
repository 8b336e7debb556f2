// How device-generic code (autograd, `torch.accelerator`, `torch.Stream`, `torch.Event`) reaches
// our devices, streams and events.
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include "runtime/Device.h"
#include "runtime/Error.h"
#include "runtime/HostSync.h"
#include "runtime/Stream.h"
#include "runtime/allocator/Allocator.h"
#include "runtime/handlers/CaptureHandler.h"
#include "runtime/handlers/StreamObserver.h"

namespace openreg {
namespace {

orEvent_t handleOf(void* event) {
  return static_cast<orEvent_t>(event);
}

/// In older versions of torch, a flag is one of two values instead of a set of bits.
template <typename Flag = c10::EventFlag>
bool wantsTiming(Flag flag) {
  if constexpr (requires { Flag::TIMING; }) {
    return flag & Flag::TIMING;
  } else {
    return flag == Flag::BACKEND_DEFAULT;
  }
}

struct GuardImpl final : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override {
    return kOpenReg;
  }

  /// Autograd asks in every program, so a bad setting waits for the first use of a device.
  c10::DeviceIndex deviceCount() const noexcept override {
    try {
      return openreg::deviceCount();
    } catch (const c10::Error&) {
      return 0;
    }
  }

  // LITERALINCLUDE START: guard.
  c10::Device getDevice() const override {
    return {kOpenReg, currentDevice()};
  }

  void setDevice(c10::Device device) const override {
    openreg::setDevice(device.index());
  }

  void uncheckedSetDevice(c10::Device device) const noexcept override {
    if (isInitialized()) {
      checkOrWarn(orSetDevice(device.index()));
    }
  }

  c10::Device exchangeDevice(c10::Device device) const override {
    const c10::Device previous = getDevice();
    setDevice(device);
    return previous;
  }
  // LITERALINCLUDE END: guard.

  c10::DeviceCapability getDeviceCapability(c10::Device device) const override {
    resolveDevice(device.index());
    c10::DeviceCapability capability;
    capability.capability_data.capability_bits &= ~settings().unsupportedDtypes.to_ullong();
    return capability;
  }

  void synchronizeDevice(c10::DeviceIndex device) const override {
    openreg::synchronizeDevice(device);
  }

  c10::Stream getStream(c10::Device device) const override {
    return nameCurrentStream(device.index());
  }

  c10::Stream getDefaultStream(c10::Device device) const override {
    return defaultStream(device.index());
  }

  c10::Stream getStreamFromGlobalPool(c10::Device device, bool urgent) const override {
    return poolStream(urgent ? priorityRange().second : priorityRange().first, device.index());
  }

  c10::Stream getNewStream(c10::Device device, int priority) const override {
    return poolStream(priority, device.index());
  }

  c10::Stream exchangeStream(c10::Stream stream) const override {
    const Stream next(stream);
    const Stream previous = currentStream(next.deviceIndex());
    setCurrentStream(next);
    return previous;
  }

  void* getStreamNativeHandle(c10::Stream stream) const override {
    return Stream(stream).handle();
  }

  /// Every optimizer step asks, even on the CPU, so this must not initialize.
  bool isStreamCapturing(const c10::Stream& stream) const override {
    return getStreamCaptureId(stream) != 0;
  }

  // NOLINTNEXTLINE(modernize-use-override): only newer versions of torch declare it.
  uint64_t getStreamCaptureId(const c10::Stream& stream) const {
    return captureHandlers.any() ? captureIdOf(Stream(stream)) : 0;
  }

  bool queryStream(const c10::Stream& stream) const override {
    captureHandlers.notify(&CaptureHandler::beforeHostCall, "Stream.query", Stream(stream));
    const bool done = Stream(stream).query();
    if (done) {
      streamObservers.notify(&StreamObserver::onStreamComplete, Stream(stream));
    }
    return done;
  }

  void synchronizeStream(const c10::Stream& stream) const override {
    captureHandlers.notify(&CaptureHandler::beforeHostCall, "Stream.synchronize", Stream(stream));
    declareSync("Stream.synchronize");
    finishSync(Stream(stream));
  }

  // NOLINTNEXTLINE(modernize-use-override): only newer versions of torch declare it.
  void waitStream(const c10::Stream& waiter, const c10::Stream& source) const {
    Stream(waiter).wait(Stream(source));
  }

  void recordDataPtrOnStream(const c10::DataPtr& data, const c10::Stream& stream) const override {
    deviceAllocator().recordStream(data, stream);
  }

  // LITERALINCLUDE START: event-record.
  /// An event is created by its first record, and belongs to that stream's device from then on.
  void record(void** event, const c10::Stream& stream, c10::DeviceIndex device, c10::EventFlag flag)
      const override {
    const Stream target(stream);
    TORCH_CHECK(
        device == -1 || device == target.deviceIndex(), "Event device ",
        c10::Device(kOpenReg, device), " does not match recording stream's device ",
        target.device(), ".");
    if (*event == nullptr) {
      const DeviceGuard guard(target.deviceIndex());
      orEvent_t created = nullptr;
      check(orEventCreate(&created, wantsTiming(flag) ? orEventDefault : orEventDisableTiming));
      *event = created;
    }
    if (!captureHandlers.ask(&CaptureHandler::captureEventRecord, handleOf(*event), target)) {
      streamObservers.notify(&StreamObserver::onEventRecord, handleOf(*event), target);
      check(orEventRecord(handleOf(*event), target.handle()));
    }
  }
  // LITERALINCLUDE END: event-record.

  void destroyEvent(void* event, c10::DeviceIndex /*device*/) const noexcept override {
    if (event != nullptr) {
      streamObservers.notify(&StreamObserver::onEventDestroy, handleOf(event));
      checkOrWarn(orEventDestroy(handleOf(event)));
    }
  }

  void block(void* event, const c10::Stream& stream) const override {
    if (event == nullptr) {
      return;
    }
    const Stream waiter(stream);
    if (!captureHandlers.ask(&CaptureHandler::captureEventWait, handleOf(event), waiter)) {
      streamObservers.notify(&StreamObserver::onEventWait, handleOf(event), waiter);
      check(orStreamWaitEvent(waiter.handle(), handleOf(event)));
    }
  }

  bool queryEvent(void* event) const override {
    captureHandlers.notify(&CaptureHandler::beforeHostCall, "Event.query", handleOf(event));
    captureHandlers.notify(&CaptureHandler::beforeUnsafeCall, "Event.query");
    const bool done = event == nullptr || checkReady(orEventQuery(handleOf(event)));
    if (done) {
      streamObservers.notify(&StreamObserver::onEventComplete, handleOf(event));
    }
    return done;
  }

  void synchronizeEvent(void* event) const override {
    if (event != nullptr) {
      captureHandlers.notify(&CaptureHandler::beforeHostCall, "Event.synchronize", handleOf(event));
      countSync("Event.synchronize");
      check(orEventSynchronize(handleOf(event)));
      streamObservers.notify(&StreamObserver::onEventComplete, handleOf(event));
    }
  }

  double elapsedTime(void* start, void* end, c10::DeviceIndex /*device*/) const override {
    float milliseconds = 0;
    check(orEventElapsedTime(&milliseconds, handleOf(start), handleOf(end)));
    return milliseconds;
  }
};

C10_REGISTER_GUARD_IMPL(PrivateUse1, GuardImpl)

} // namespace
} // namespace openreg
