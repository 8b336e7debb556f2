#include "simulator/fit/Usage.h"

#include <c10/core/GradMode.h>
#include <c10/util/flat_hash_map.h>

#include <algorithm>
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

constexpr size_t kTinyBytes = size_t{16} << 10U;
/// Bounds the host's memory where nothing calls `forget`, as in a long loop without modules.
constexpr size_t kLongestHistory = 400'000;

// Found before the allocation, whose events come under a lock where Python cannot be called.
thread_local std::string allocatingLine;
thread_local bool isStepping = false;

bool wasLiveAt(const Allocation& ended, Time time) {
  return ended.start <= time && time < ended.end;
}

/// Keeps the beginning and the end of the run, and what surrounds its peak.
void thinOut(DeviceHistory& history) {
  constexpr size_t kKept = kLongestHistory / 8;
  std::vector<Allocation>& ended = history.allocations;
  const Time early = ended[kKept].end;
  const Time late = ended[ended.size() - kKept].end;
  const Time peak = history.peakTime;
  std::erase_if(ended, [&](const Allocation& each) {
    const bool isNearPeak = each.start <= peak + 2 * kKept && peak <= each.end + 2 * kKept;
    return early < each.end && each.end < late && !isNearPeak;
  });
}

Use useOfNewAllocation() {
  // A backward pass that records gradients is recomputing a checkpoint's activations.
  const bool isBackward = isAutogradThread() && !c10::GradMode::is_enabled();
  if (isBackward || isStepping || rules::isTakingTemporary()) {
    return Use::Temporary;
  }
  return Use::Activation;
}

bool isSizedByWeights(const Allocation* allocation) {
  return allocation->followsWeights ||
      (allocation->use != Use::Activation && allocation->use != Use::Temporary);
}

class UsageTracker final : public MemoryObserver {
 public:
  struct Live {
    c10::DeviceIndex device = 0;
    Allocation allocation;
  };

  void beforeAllocate(size_t /*size*/, c10::DeviceIndex /*device*/) override {
    allocatingLine = callSite();
  }

  void onMemoryEvent(const MemoryEvent& event) override {
    const std::scoped_lock lock(mutex);
    DeviceHistory& history = devices[event.device];
    if (event.action == MemoryEvent::Action::ALLOC) {
      add(event, history);
    } else if (event.action == MemoryEvent::Action::FREE_REQUESTED) {
      remove(event.pointer, history);
    }
    if (event.reserved > history.peakReserved) {
      history.peakReserved = event.reserved;
      // The allocation that has asked for this segment is not counted yet.
      const size_t allocated = std::max(history.peakAllocated, event.allocated + event.size);
      writeToJournal("peak ", int{event.device}, ' ', allocated, ' ', history.peakReserved);
    }
  }

  Allocation* find(const void* pointer) {
    const auto found = live.find(pointer);
    return found == live.end() ? nullptr : &found->second.allocation;
  }

  Allocation* find(uintptr_t address) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it is only compared.
    return find(reinterpret_cast<const void*>(address));
  }

  std::mutex mutex;
  std::map<c10::DeviceIndex, DeviceHistory> devices; ///< With the allocations that have ended.
  ska::flat_hash_map<const void*, Live> live;
  Time time = 0;
  size_t recentPeak = 0;

 private:
  void add(const MemoryEvent& event, DeviceHistory& history) {
    const Allocation allocation{
        .start = ++time,
        .size = event.size,
        .requested = event.requested,
        .stream = event.stream,
        .line = &*lines_.insert(allocatingLine).first,
        .module = currentModule(),
        .use = useOfNewAllocation()};
    live[event.pointer] = {event.device, allocation};
    recentPeak = std::max(recentPeak, event.allocated);
    if (event.allocated > history.peakAllocated) {
      history.peakAllocated = event.allocated;
      history.peakTime = time;
    }
  }

  void remove(const void* pointer, DeviceHistory& history) {
    Allocation* const allocation = find(pointer);
    if (allocation == nullptr) {
      return;
    }
    allocation->end = ++time;
    if (allocation->size > kTinyBytes || wasLiveAt(*allocation, history.peakTime)) {
      history.allocations.push_back(*allocation);
    }
    live.erase(pointer);
    if (history.allocations.size() == kLongestHistory) {
      thinOut(history);
    }
  }

  std::set<std::string> lines_;
};

UsageTracker& usageTracker() {
  static auto& instance = *new UsageTracker();
  return instance;
}

} // namespace

void trackUsage() {
  memoryObservers.attach(usageTracker());
}

void label(const std::vector<uintptr_t>& addresses, Use use, ModuleId module) {
  const std::scoped_lock lock(usageTracker().mutex);
  for (const uintptr_t address : addresses) {
    if (Allocation* const allocation = usageTracker().find(address)) {
      allocation->use = use;
      if (module != kNoModule) {
        allocation->module = module;
      }
    }
  }
}

void setInOptimizerStep(bool isInStep) {
  isStepping = isInStep;
}

void noteFlow(const std::vector<const void*>& inputs, const std::vector<const void*>& outputs) {
  const bool isAccumulating = isAccumulatingGradient();
  const std::scoped_lock lock(usageTracker().mutex);
  std::vector<const Allocation*> sources;
  for (const void* pointer : inputs) {
    if (Allocation* const input = usageTracker().find(pointer)) {
      input->followsWeights |= isAccumulating;
      sources.push_back(input);
    }
  }
  if (sources.empty()) {
    return;
  }
  const bool followsWeights = std::ranges::all_of(sources, isSizedByWeights);
  for (const void* pointer : outputs) {
    Allocation* const output = usageTracker().find(pointer);
    if (output == nullptr) {
      continue;
    }
    output->followsWeights = followsWeights;
    if (sources.size() == 1 && sources.front() != output) {
      output->source = sources.front()->start;
    }
  }
}

Time now() {
  const std::scoped_lock lock(usageTracker().mutex);
  return usageTracker().time;
}

std::optional<Time> startOf(uintptr_t address) {
  const std::scoped_lock lock(usageTracker().mutex);
  const Allocation* const allocation = usageTracker().find(address);
  if (allocation == nullptr) {
    return std::nullopt;
  }
  return allocation->start;
}

size_t takeRecentPeak() {
  const std::scoped_lock lock(usageTracker().mutex);
  return std::exchange(usageTracker().recentPeak, 0);
}

void forget(Time after, Time until) {
  const std::scoped_lock lock(usageTracker().mutex);
  for (auto& [device, history] : usageTracker().devices) {
    const Time peak = history.peakTime;
    std::erase_if(history.allocations, [&](const Allocation& each) {
      return after < each.start && each.end <= until && !wasLiveAt(each, peak);
    });
  }
}

size_t historyLength() {
  const std::scoped_lock lock(usageTracker().mutex);
  size_t length = 0;
  for (const auto& [device, history] : usageTracker().devices) {
    length += history.allocations.size();
  }
  return length;
}

std::map<c10::DeviceIndex, DeviceHistory> histories() {
  const std::scoped_lock lock(usageTracker().mutex);
  std::map<c10::DeviceIndex, DeviceHistory> all = usageTracker().devices;
  for (const auto& [pointer, each] : usageTracker().live) {
    all[each.device].allocations.push_back(each.allocation);
  }
  return all;
}

size_t sumOfPeaks() {
  const std::scoped_lock lock(usageTracker().mutex);
  size_t sum = 0;
  for (const auto& [device, history] : usageTracker().devices) {
    sum += history.peakAllocated + history.peakReserved;
  }
  return sum;
}

bool hasThisThreadAllocated() {
  return !allocatingLine.empty();
}

} // namespace openreg::fit
