/// Device memory as torch sees it. See Note [The caching allocator] for the policy.
#pragma once

#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/Storage.h>

#include "runtime/Stream.h"

namespace openreg {

/// Allocates on the current stream of the current device.
c10::DeviceAllocator& deviceAllocator();

/// Moves `storage` to an allocation of `size` bytes, keeping the bytes that fit. On failure the
/// storage is unchanged.
void resizeStorage(const c10::Storage& storage, size_t size);

/// The share of its capacity, from 0 to 1, that a device's cache may reserve.
double memoryFraction(c10::DeviceIndex device);
void setMemoryFraction(c10::DeviceIndex device, double fraction);

/// The allocator's deleter.
void freeDeviceMemory(void* pointer) noexcept;

} // namespace openreg
