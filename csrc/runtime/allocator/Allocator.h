/// Device memory as torch sees it. See Note [The caching allocator] for the policy.
#pragma once

#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/Storage.h>

#include <optional>

#include "runtime/allocator/MemoryEvent.h"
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

/// Private pools, for graphs. See `BlockCache`.
void retainPool(c10::DeviceIndex device, c10::MempoolId_t pool);
void releasePool(c10::DeviceIndex device, c10::MempoolId_t pool);
void routeToPool(const Stream& stream, c10::MempoolId_t pool);
void stopRouting(const Stream& stream);

/// The segments of every device. Does not initialize.
std::vector<SegmentState> segmentStates();

/// Has `reclaim` called, with no lock held, before the cache is emptied and before an allocation
/// fails. It returns whether it freed anything. For a static initializer; returns true.
bool setReclaimer(bool (*reclaim)());

struct Allocation {
  const void* pointer;
  size_t size;
};

/// The live allocation that holds `address`, if there is one. Slow.
std::optional<Allocation> findAllocation(const void* address);

// SIMULATOR ONLY BEGIN
/// Memory that stays out of the statistics unless it is adopted. `size` is not zero.
void* allocateScratch(size_t size, const Stream& stream);

/// Turns live scratch memory into an ordinary allocation, owned by the result.
c10::DataPtr adoptScratch(void* pointer);
// SIMULATOR ONLY END

/// Releases memory from any function above.
void freeDeviceMemory(void* pointer) noexcept;

} // namespace openreg
