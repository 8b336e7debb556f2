#include "simulator/fit/Shortages.h"

#include <c10/core/AllocatorConfig.h>

#include <map>
#include <mutex>

#include "runtime/Error.h"
#include "runtime/allocator/Caches.h"
#include "runtime/handlers/CacheObserver.h"
#include "runtime/handlers/MemoryObserver.h"
#include "runtime/handlers/StartObserver.h"
#include "simulator/CallSite.h"
#include "simulator/cuda_rules/Workspaces.h"
#include "simulator/fit/Journal.h"

namespace openreg::fit {
namespace {

using AllocatorConfig = c10::CachingAllocator::AcceleratorAllocatorConfig;

/// Nothing touches them. Twice as many again would not fit in the address space.
constexpr size_t kAddressesOfAllDevices = size_t{32} << 40U;

class DeviceLimits final : public StartObserver, public MemoryObserver, public CacheObserver {
 public:
  void beforeStart() override {
    check(orReserveAddresses(kAddressesOfAllDevices / deviceCount()));
  }

  void onStart() override {
    for (int device = deviceCount() - 1; device >= 0; --device) { // Ends on the default device.
      orDeviceProp properties{};
      check(orGetDeviceProperties(&properties, device));
      room_ = properties.totalMemory - std::min(properties.totalMemory, contextSize);
      check(orSetDevice(device));
      check(orSetMemoryLimit(room_));
    }
  }

  /// Expandable segments have no fragmentation, so with those it is the allocated bytes that run
  /// out.
  void beforeAllocate(size_t size, c10::DeviceIndex device) override {
    const std::optional<size_t> slack = expandableSlack();
    if (!slack) {
      return;
    }
    const size_t allocated = caches().with(
        device, [](BlockCache& cache) { return current(cache.stats().allocated_bytes); });
    const size_t allowed = allowance(device);
    if (allocated + size + *slack > allowed) {
      using c10::CachingAllocator::format_size;
      TORCH_CHECK_WITH(
          OutOfMemoryError, !rules::isTakingOptionalTemporary() && overdraws(size),
          "CUDA out of memory. Tried to allocate ", format_size(size), ". GPU ", int{device},
          " has room for ", format_size(allowed), ", and tensors hold ", format_size(allocated),
          ".");
    }
  }

  void onAllocate(void* /*pointer*/, size_t /*size*/, c10::DeviceIndex /*device*/) override {
    const std::scoped_lock lock(mutex);
    found.hasAllocatedSince = true;
  }

  bool onOutOfMemory(const MemoryEvent& request) override {
    // Expandable segments are simulated by fixed ones, so it is only their fragmentation that has
    // failed this request.
    const bool grants =
        expandableSlack() || (!rules::isTakingOptionalTemporary() && overdraws(request.size));
    return grants && makeRoomFor(request);
  }

  std::optional<size_t> ownLimit(c10::DeviceIndex device) {
    const size_t allowed = allowance(device);
    return allowed < room_ ? std::optional(allowed) : std::nullopt;
  }

  size_t contextSize = 0;
  std::optional<int64_t> raises;
  int64_t mostRepeats = 0;
  std::function<void()> onRepeats;
  std::mutex mutex;
  Shortages found;

 private:
  /// What the program may take of a device.
  size_t allowance(c10::DeviceIndex device) {
    const auto capacity = static_cast<double>(deviceProperties(device).totalMemory);
    const auto share = static_cast<size_t>(memoryFraction(device) * capacity);
    const std::scoped_lock lock(mutex);
    const auto lifted = liftedShares_.find(device);
    return std::min({room_, share, lifted == liftedShares_.end() ? share : lifted->second});
  }

  /// Records a shortage, and decides on it.
  bool overdraws(size_t size) {
    Shortage shortage{callSite(), size, currentModule()};
    std::unique_lock lock(mutex);
    if (raises && found.raised >= *raises) {
      if (!found.firstOverdrawn) {
        found.firstOverdrawn = std::move(shortage);
      }
      return true;
    }
    const bool isRepeat = lastRaised_.size == size && lastRaised_.line == shortage.line;
    repeats_ = isRepeat ? repeats_ + 1 : 1;
    lastRaised_ = std::move(shortage);
    ++found.raised;
    found.hasAllocatedSince = false;
    writeToJournal("raised");
    if (repeats_ == mostRepeats) {
      lock.unlock();
      onRepeats();
    }
    return false;
  }

  /// Grants just enough, so that the peak of what is reserved is what is needed. Returns false if
  /// that has been tried, as when the addresses have run out.
  bool makeRoomFor(const MemoryEvent& request) {
    const size_t allowed = allowance(request.device);
    const size_t wanted = request.reserved + request.size + AllocatorConfig::large_segment_size();
    const bool hadShare = memoryFraction(request.device) < 1;
    setMemoryFraction(request.device, 1);
    const DeviceGuard guard(request.device);
    const std::scoped_lock lock(mutex);
    liftedShares_[request.device] = allowed;
    size_t& limit = limits_[request.device];
    if (wanted <= limit && !hadShare) {
      return false;
    }
    limit = std::max({limit, wanted, allowed});
    check(orSetMemoryLimit(limit));
    return true;
  }

  size_t room_ = 0;
  Shortage lastRaised_{};
  int64_t repeats_ = 0;
  std::map<c10::DeviceIndex, size_t> limits_; ///< Of the devices that have been given more.
  std::map<c10::DeviceIndex, size_t> liftedShares_; ///< What those were allowed before.
};

DeviceLimits& deviceLimits() {
  static auto& instance = *new DeviceLimits();
  return instance;
}

} // namespace

void limitDevices(size_t contextSize, std::optional<int64_t> raises) {
  deviceLimits().contextSize = contextSize;
  deviceLimits().raises = raises;
  startObservers.attach(deviceLimits());
  memoryObservers.attach(deviceLimits());
  cacheObservers.attach(deviceLimits());
}

Shortages shortages() {
  const std::scoped_lock lock(deviceLimits().mutex);
  return deviceLimits().found;
}

std::optional<size_t> ownLimit(c10::DeviceIndex device) {
  return deviceLimits().ownLimit(device);
}

void onRepeatedShortage(int64_t count, std::function<void()> notify) {
  deviceLimits().mostRepeats = count;
  deviceLimits().onRepeats = std::move(notify);
}

std::optional<size_t> expandableSlack() {
  if (!AllocatorConfig::use_expandable_segments()) {
    return std::nullopt;
  }
  // A segment is mapped in pages, of one size for small blocks and one for large.
  return c10::CachingAllocator::kSmallBuffer + AllocatorConfig::large_segment_size();
}

} // namespace openreg::fit
