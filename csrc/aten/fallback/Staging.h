/// How a CPU kernel gets at device memory. This is the only part of the fallback that depends on
/// the hardware.
#pragma once

#include <ATen/core/Tensor.h>

#include "runtime/Stream.h"

namespace openreg {

/// Stateless. Every function is called when the streams concerned have been waited for, and has
/// finished its work when it returns.
class Staging {
 public:
  Staging() = default;
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  virtual ~Staging() = default;

  /// A CPU storage of the same size, resizable if `device` is. Its bytes count once loaded.
  virtual c10::Storage standIn(const c10::Storage& device) const = 0;

  /// Makes the bytes `[begin, end)` of `device` readable in its stand-in.
  virtual void load(
      const c10::Storage& host, const c10::Storage& device, size_t begin, size_t end) const = 0;

  /// Gives `device` the size and the contents of its stand-in, which the kernel has resized.
  virtual void followResize(const c10::Storage& host, const c10::Storage& device) const = 0;

  /// Makes what the kernel wrote to `host` appear in `device`, a plain tensor of the same shape
  /// and strides over the storage that the storage of `host` stands in for.
  virtual void store(const at::Tensor& host, const at::Tensor& device) const = 0;

  /// A storage on the current device with the contents of one that the kernel made. If `sole`,
  /// nothing else will read `host` again.
  virtual c10::Storage toDevice(const c10::Storage& host, bool sole) const = 0;

  /// Whether stand-ins are the device memory itself. Then there is nothing to load or store, and
  /// the kernel can allocate there too.
  virtual bool sharesMemory() const = 0;
};

/// Copies out and back with the driver's memcpy. Works on any hardware.
const Staging& copyStaging();

/// Offers a better way than copying. For a static initializer; returns true.
bool offerStaging(const Staging& staging);

/// What has been offered, unless `OPENREG_FALLBACK` is `copy`. Otherwise `copyStaging()`.
const Staging& currentStaging();

} // namespace openreg
