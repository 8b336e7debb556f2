/// Starting the driver, and choosing a device.
#pragma once

#include <c10/core/Device.h>
#include <openreg.h>

#include "runtime/Settings.h"

namespace openreg {

constexpr c10::DeviceType kOpenReg = c10::DeviceType::PrivateUse1;

/// Reads the settings and starts the driver, once. Throws on a bad setting, after which it may
/// be tried again, and in a child forked after it succeeded.
void lazyInit();

/// False in a forked child, where no device can be used.
bool isInitialized() noexcept;

/// Whether this process was forked from one that had initialized.
bool inBadFork() noexcept;
void markForked() noexcept;

/// The settings in force. Initializes.
const Settings& settings();

/// Does not initialize. The first answer is final, because autograd sizes its threads by it.
c10::DeviceIndex deviceCount();

/// Whether there is a device. A bad setting is an error at first use, not a move to the CPU.
bool isAvailable();

orDeviceProp deviceProperties(c10::DeviceIndex device);

/// Belongs to the calling thread. Does not initialize.
c10::DeviceIndex currentDevice();

void setDevice(c10::DeviceIndex device);

/// Initializes, and returns `device`, or the current device for -1. Throws if there is none such.
c10::DeviceIndex resolveDevice(int64_t device);

/// `resolveDevice` that initializes only to report a bad index. For what torch asks in programs
/// that use no device, which must stay free to fork.
c10::DeviceIndex resolveLazily(c10::DeviceIndex device);

/// Waits for every stream of `device`.
void synchronizeDevice(c10::DeviceIndex device);

/// Throws `TypeError` if `OPENREG_UNSUPPORTED_DTYPES` lists `dtype`.
void checkDtypeSupported(c10::ScalarType dtype);

/// Makes a device current for a scope: `c10::DeviceGuard` without the virtual calls.
class DeviceGuard {
 public:
  /// -1 keeps the current device.
  explicit DeviceGuard(c10::DeviceIndex device);
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;
  ~DeviceGuard();

 private:
  c10::DeviceIndex restore_ = -1;
};

} // namespace openreg
