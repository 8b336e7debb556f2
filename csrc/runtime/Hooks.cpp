// What ATen asks of an accelerator outside any operator.
#include <ATen/detail/PrivateUse1HooksInterface.h>

#include "runtime/AutogradThreads.h"
#include "runtime/Device.h"
#include "runtime/Generator.h"
#include "runtime/Pointers.h"
#include "runtime/allocator/Allocator.h"
#include "runtime/allocator/HostAllocator.h"

namespace openreg {
namespace {

struct Hooks final : at::PrivateUse1HooksInterface {
  bool isBuilt() const override {
    return true;
  }

  bool isAvailable() const override {
    return openreg::isAvailable();
  }

  void init() const override {
    lazyInit();
  }

  /// Autograd asks at the start of each backward pass that involves the device.
  bool hasPrimaryContext(c10::DeviceIndex /*device*/) const override {
    startAutogradThreads();
    return isInitialized();
  }

  c10::DeviceIndex deviceCount() const override {
    return openreg::deviceCount();
  }

  c10::DeviceIndex getCurrentDevice() const override {
    return currentDevice();
  }

  void setCurrentDevice(c10::DeviceIndex device) const override {
    setDevice(device);
  }

  c10::DeviceIndex exchangeDevice(c10::DeviceIndex device) const override {
    const c10::DeviceIndex previous = currentDevice();
    setDevice(device);
    return previous;
  }

  c10::DeviceIndex maybeExchangeDevice(c10::DeviceIndex device) const override {
    return exchangeDevice(device);
  }

  // LITERALINCLUDE START: generator-hooks.
  const at::Generator& getDefaultGenerator(c10::DeviceIndex device) const override {
    return defaultGenerator(device);
  }

  at::Generator getNewGenerator(c10::DeviceIndex device) const override {
    return newGenerator(device);
  }
  // LITERALINCLUDE END: generator-hooks.

  at::Device getDeviceFromPtr(void* pointer) const override {
    const orPointerAttributes attributes = attributesOf(pointer);
    TORCH_CHECK(
        attributes.type == orMemoryTypeDevice, "The pointer ", pointer, " is on no openreg device");
    return {kOpenReg, static_cast<c10::DeviceIndex>(attributes.device)};
  }

  bool isPinnedPtr(const void* pointer) const override {
    return isPinned(pointer);
  }

  at::Allocator* getPinnedMemoryAllocator() const override {
    return &hostAllocator();
  }

  void resizePrivateUse1Bytes(const c10::Storage& storage, size_t size) const override {
    resizeStorage(storage, size);
  }
};

[[maybe_unused]] const bool registered = [] {
  at::RegisterPrivateUse1HooksInterface(new Hooks());
  return true;
}();

} // namespace
} // namespace openreg
