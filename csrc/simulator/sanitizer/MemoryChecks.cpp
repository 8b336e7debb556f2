#include "simulator/sanitizer/MemoryChecks.h"

#include <c10/core/CachingDeviceAllocator.h>

#include <map>
#include <mutex>
#include <unordered_map>

#include "runtime/Error.h"
#include "runtime/handlers/MemoryObserver.h"
#include "simulator/CallSite.h"

namespace openreg::sanitizer {
namespace {

struct OomInjector final : MemoryObserver {
  void beforeAllocate(size_t size, c10::DeviceIndex device) override {
    const std::scoped_lock lock(mutex);
    bool fails = false;
    for (auto& [token, remaining] : countdowns) {
      fails |= remaining-- == 0;
    }
    TORCH_CHECK_WITH(
        OutOfMemoryError, !fails, deviceAlias(), " out of memory. Tried to allocate ",
        c10::CachingAllocator::format_size(size), " on device ", static_cast<int>(device),
        ". openreg.inject_oom caused this failure.");
  }

  std::mutex mutex;
  std::map<int64_t, int64_t> countdowns;
  int64_t nextToken = 0;
};

struct Tracker final : MemoryObserver {
  void onAllocate(void* pointer, size_t size, c10::DeviceIndex device) override {
    const std::string& site = callSite();
    const std::scoped_lock lock(mutex);
    if (depth > 0) {
      live.insert_or_assign(pointer, std::pair(count++, LiveAllocation(size, device, site)));
    }
  }

  void onFree(void* pointer, c10::ArrayRef<Stream> /*recorded*/) override {
    const std::scoped_lock lock(mutex);
    live.erase(pointer);
  }

  std::mutex mutex;
  std::unordered_map<void*, std::pair<int64_t, LiveAllocation>> live;
  int64_t count = 0;
  int depth = 0;
};

template <typename T>
T& leaked() {
  static T& object = *new T();
  return object;
}

} // namespace

int64_t injectOom(int64_t after) {
  auto& injector = leaked<OomInjector>();
  const std::scoped_lock lock(injector.mutex);
  memoryObservers.attach(injector);
  injector.countdowns.emplace(injector.nextToken, after);
  return injector.nextToken++;
}

void cancelOom(int64_t token) {
  auto& injector = leaked<OomInjector>();
  const std::scoped_lock lock(injector.mutex);
  injector.countdowns.erase(token);
  if (injector.countdowns.empty()) {
    memoryObservers.detach(injector);
  }
}

int64_t startTracking() {
  auto& tracker = leaked<Tracker>();
  const std::scoped_lock lock(tracker.mutex);
  memoryObservers.attach(tracker);
  ++tracker.depth;
  return tracker.count;
}

std::vector<LiveAllocation> stopTracking(int64_t token) {
  auto& tracker = leaked<Tracker>();
  const std::scoped_lock lock(tracker.mutex);
  std::vector<LiveAllocation> since;
  for (const auto& [pointer, entry] : tracker.live) {
    if (entry.first >= token) {
      since.push_back(entry.second);
    }
  }
  if (--tracker.depth == 0) {
    memoryObservers.detach(tracker);
    tracker.live.clear();
  }
  return since;
}

} // namespace openreg::sanitizer
