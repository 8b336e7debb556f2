#include "simulator/fit/Usage.h"

#include <c10/core/GradMode.h>
#include <c10/util/flat_hash_map.h>

#include <mutex>
#include <set>

#include "runtime/Launch.h"
#include "runtime/allocator/MemoryEvent.h"
#include "runtime/handlers/MemoryObserver.h"
#include "simulator/CallSite.h"
#include "simulator/cuda_rules/Workspaces.h"
#include "simulator/fit/Journal.h"

namespace openreg::fit {
namespace {

// Found before the allocation, whose events come under a lock where Python cannot be called.
thread_local std::string allocatingLine;
thread_local bool isStepping = false;

struct Allocation {
  size_t size;
  const std::string* line;
  Use use;
  uint64_t number; ///< Allocations are numbered in order.
};

struct DeviceUsage {
  size_t peakAllocated = 0;
  size_t peakReserved = 0;
  uint64_t numberAtPeak = 0;
  ska::flat_hash_map<const void*, Allocation> live;
  std::vector<Allocation> freedSincePeak; ///< Of those that were live at it.

  void add(const MemoryEvent& event, const Allocation& allocation) {
    live[event.pointer] = allocation;
    if (event.allocated > peakAllocated) {
      peakAllocated = event.allocated;
      numberAtPeak = allocation.number;
      freedSincePeak.clear();
    }
  }

  void remove(const void* pointer) {
    const auto found = live.find(pointer);
    if (found == live.end()) {
      return;
    }
    if (found->second.number <= numberAtPeak) {
      freedSincePeak.push_back(found->second);
    }
    live.erase(found);
  }

  Peak peak() const {
    Peak peak{peakAllocated, peakReserved};
    for (const Allocation& each : freedSincePeak) {
      peak.holders[{*each.line, each.use}] += each.size;
    }
    for (const auto& [address, each] : live) {
      if (each.number <= numberAtPeak) {
        peak.holders[{*each.line, each.use}] += each.size;
      }
    }
    return peak;
  }
};

Use useOfNewAllocation() {
  // A backward pass that records gradients is recomputing a checkpoint's activations.
  const bool isBackward = isAutogradThread() && !c10::GradMode::is_enabled();
  if (isBackward || isStepping || rules::isTakingTemporary()) {
    return Use::Temporary;
  }
  return Use::Activation;
}

class UsageTracker final : public MemoryObserver {
 public:
  void beforeAllocate(size_t /*size*/, c10::DeviceIndex /*device*/) override {
    allocatingLine = callSite();
  }

  void onMemoryEvent(const MemoryEvent& event) override {
    const std::scoped_lock lock(mutex);
    DeviceUsage& usage = devices[event.device];
    if (event.action == MemoryEvent::Action::ALLOC) {
      const std::string* const line = &*lines_.insert(allocatingLine).first;
      usage.add(event, {event.size, line, useOfNewAllocation(), ++count_});
    } else if (event.action == MemoryEvent::Action::FREE_REQUESTED) {
      usage.remove(event.pointer);
    }
    if (event.reserved > usage.peakReserved) {
      usage.peakReserved = event.reserved;
      // The allocation that has asked for this segment is not counted yet.
      const size_t allocated = std::max(usage.peakAllocated, event.allocated + event.size);
      writeToJournal("peak ", int{event.device}, ' ', allocated, ' ', usage.peakReserved);
    }
  }

  std::mutex mutex;
  std::map<c10::DeviceIndex, DeviceUsage> devices;

 private:
  std::set<std::string> lines_;
  uint64_t count_ = 0;
};

UsageTracker& usageTracker() {
  static auto& instance = *new UsageTracker();
  return instance;
}

} // namespace

void trackUsage() {
  memoryObservers.attach(usageTracker());
}

void label(const std::vector<uintptr_t>& addresses, Use use) {
  const std::scoped_lock lock(usageTracker().mutex);
  for (auto& [device, usage] : usageTracker().devices) {
    for (const uintptr_t address : addresses) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): it is only compared.
      const auto found = usage.live.find(reinterpret_cast<const void*>(address));
      if (found != usage.live.end()) {
        found->second.use = use;
      }
    }
  }
}

void setInOptimizerStep(bool isInStep) {
  isStepping = isInStep;
}

std::map<c10::DeviceIndex, Peak> peaks() {
  const std::scoped_lock lock(usageTracker().mutex);
  std::map<c10::DeviceIndex, Peak> all;
  for (const auto& [device, usage] : usageTracker().devices) {
    all[device] = usage.peak();
  }
  return all;
}

size_t sumOfPeaks() {
  const std::scoped_lock lock(usageTracker().mutex);
  size_t sum = 0;
  for (const auto& [device, usage] : usageTracker().devices) {
    sum += usage.peakAllocated + usage.peakReserved;
  }
  return sum;
}

bool hasThisThreadAllocated() {
  return !allocatingLine.empty();
}

} // namespace openreg::fit
