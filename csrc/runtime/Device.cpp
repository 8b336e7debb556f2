#include "runtime/Device.h"

#include <c10/util/Exception.h>
#include <c10/util/ScopeExit.h>
#include <pthread.h>

#include <atomic>
#include <mutex>

#include "runtime/Error.h"
#include "runtime/HostSync.h"
#include "runtime/Profile.h"
#include "runtime/Window.h"
#include "runtime/handlers/CaptureHandler.h"
#include "runtime/handlers/StartObserver.h"
#include "runtime/handlers/StreamObserver.h"

namespace openreg {
namespace {

enum class State : std::uint8_t { Cold, Ready, Forked };

std::atomic<State> state{State::Cold};
std::atomic<int> startingThreads{0};
Settings settingsInForce;
c10::DeviceIndex visibleCount = 0; ///< Final once the driver has started.

/// Also while another thread is starting the driver, since the child would wait for it for ever.
[[maybe_unused]] const int refusesChildren = pthread_atfork(nullptr, nullptr, [] {
  if (isInitialized() || startingThreads > 0) {
    markForked();
  }
});

// LITERALINCLUDE START: driver-init.
C10_NOINLINE void initialize() {
  if (inBadFork()) {
    throwDriverError(orErrorForked);
  }
  ++startingThreads;
  const auto done = c10::make_scope_exit([] { --startingThreads; });
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (isInitialized()) {
    return;
  }
  settingsInForce = readSettings();
  visibleCount = deviceCount();
  TORCH_CHECK(visibleCount > 0, "No ", deviceAlias(), " GPUs are available");
  startObservers.notify(&StartObserver::beforeStart);
  int version = 0;
  check(orDriverGetVersion(&version));
  TORCH_CHECK(
      version == orDriverVersion, "openreg needs version ", +orDriverVersion,
      " of its driver, but found version ", version);
  check(orInit());
  orDeviceProp first{};
  check(orGetDeviceProperties(&first, 0));
  detail::windowOffset = first.kernelOffset;
  fixProfile();
  startObservers.notify(&StartObserver::onStart);
  state = State::Ready;
}
// LITERALINCLUDE END: driver-init.

} // namespace

ptrdiff_t detail::windowOffset = 0;

void lazyInit() {
  if (C10_UNLIKELY(!isInitialized())) {
    initialize();
  }
}

bool isInitialized() noexcept {
  return state.load(std::memory_order_acquire) == State::Ready;
}

bool inBadFork() noexcept {
  return state.load(std::memory_order_acquire) == State::Forked;
}

void markForked() noexcept {
  state = State::Forked;
}

const Settings& settings() {
  lazyInit();
  return settingsInForce;
}

c10::DeviceIndex deviceCount() {
  if (isInitialized() || (inBadFork() && visibleCount > 0)) {
    return visibleCount;
  }
  int count = 0;
  check(orGetDeviceCount(&count));
  return static_cast<c10::DeviceIndex>(count - profile().hiddenDevices);
}

bool isAvailable() {
  int count = 0;
  return orGetDeviceCount(&count) == orErrorInvalidSetting || (count > 0 && deviceCount() > 0);
}

orDeviceProp deviceProperties(c10::DeviceIndex device) {
  orDeviceProp properties{};
  check(orGetDeviceProperties(&properties, resolveDevice(device)));
  return properties;
}

c10::DeviceIndex currentDevice() {
  int device = 0;
  if (isInitialized()) {
    check(orGetDevice(&device));
  }
  return static_cast<c10::DeviceIndex>(device);
}

void setDevice(c10::DeviceIndex device) {
  check(orSetDevice(resolveDevice(device)));
}

c10::DeviceIndex resolveDevice(int64_t device) {
  lazyInit();
  if (device == -1) {
    return currentDevice();
  }
  if (device < 0 || device >= deviceCount()) {
    throwAcceleratorError(
        101, // CUDA's code.
        c10::str(
            // Programs match any of these three phrases.
            "invalid device ordinal. The device index is out of range. Device index value ", device,
            " is out of index range [0, ", static_cast<int>(deviceCount()),
            "). OPENREG_DEVICE_COUNT sets the number of devices."));
  }
  return static_cast<c10::DeviceIndex>(device);
}

c10::DeviceIndex resolveLazily(c10::DeviceIndex device) {
  if (device == -1) {
    return currentDevice();
  }
  // Device 0 exists whatever the settings say, so a bad one need not be reported yet.
  return device == 0 || (device > 0 && device < deviceCount()) ? device : resolveDevice(device);
}

void synchronizeDevice(c10::DeviceIndex device) {
  const DeviceGuard guard(resolveDevice(device));
  captureHandlers.notify(&CaptureHandler::beforeHostCall, "synchronize", currentDevice());
  countSync("synchronize");
  check(orDeviceSynchronize());
  streamObservers.notify(&StreamObserver::onDeviceComplete, currentDevice());
}

void checkDtypeSupported(c10::ScalarType dtype) {
  TORCH_CHECK_TYPE(
      !settings().unsupportedDtypes[static_cast<size_t>(dtype)], "openreg does not support ",
      c10::getDtypeNames(dtype).first,
      ", because OPENREG_UNSUPPORTED_DTYPES lists it. Use another dtype.");
}

DeviceGuard::DeviceGuard(c10::DeviceIndex device) {
  const c10::DeviceIndex current = currentDevice();
  if (device != -1 && device != current) {
    setDevice(device);
    restore_ = current;
  }
}

DeviceGuard::~DeviceGuard() {
  if (restore_ != -1) {
    checkOrWarn(orSetDevice(restore_));
  }
}

} // namespace openreg
