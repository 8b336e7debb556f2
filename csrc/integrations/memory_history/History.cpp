#include "integrations/memory_history/History.h"

#include <c10/util/ApproximateClock.h>

#include <algorithm>
#include <bit>
#include <deque>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "runtime/Device.h"
#include "runtime/allocator/Caches.h"
#include "runtime/handlers/CacheObserver.h"
#include "runtime/handlers/MemoryObserver.h"

namespace openreg::memory {
namespace {

using Action = MemoryEvent::Action;

// A Python stack needs the GIL, which must not be taken under the allocator's lock. So it is
// gathered just before, and waits here for the event.
thread_local Traceback allocating;
thread_local Traceback freeing;
thread_local Traceback emptying;

class Recorder final : public MemoryObserver, public CacheObserver {
 public:
  void beforeAllocate(size_t /*size*/, c10::DeviceIndex /*device*/) override {
    allocating = gather(RecordContext::STATE);
  }

  void onFree(void* /*pointer*/, c10::ArrayRef<Stream> /*recorded*/) override {
    freeing = gather(RecordContext::ALL);
  }

  bool reclaim() override {
    emptying = gather(RecordContext::ALL);
    return false;
  }

  void onMemoryEvent(const MemoryEvent& event) override {
    const std::scoped_lock lock(mutex);
    if (!options) {
      return;
    }
    Traceback stack;
    switch (event.action) {
      case Action::ALLOC:
        stack = stacks[event.pointer] = std::exchange(allocating, nullptr);
        break;
      case Action::OOM:
        stack = std::exchange(allocating, nullptr);
        break;
      case Action::SEGMENT_ALLOC:
        stack = allocating;
        break;
      case Action::SEGMENT_FREE:
        stack = allocating != nullptr ? allocating : emptying;
        break;
      case Action::FREE_REQUESTED:
        stack = std::exchange(freeing, nullptr);
        break;
      case Action::FREE_COMPLETED:
        stacks.erase(event.pointer);
        break;
      default:
        break;
    }
    peaks[event.device] = std::max(peaks[event.device], event.allocated);
    if (!options->skipped[static_cast<size_t>(event.action)]) {
      std::deque<Entry>& trace = entries[event.device];
      trace.push_back(
          {event, c10::getTime() / 1000,
           options->context >= RecordContext::ALLOC ? stack : nullptr});
      while (trace.size() > options->maxEntries) {
        trace.pop_front();
      }
    }
  }

  std::mutex mutex; ///< Guards the rest.
  std::optional<HistoryOptions> options;
  std::map<c10::DeviceIndex, std::deque<Entry>> entries;
  std::unordered_map<void*, Traceback> stacks;
  std::map<c10::DeviceIndex, size_t> peaks;

 private:
  Traceback gather(RecordContext needed) {
    std::unique_lock lock(mutex);
    if (!options || options->context < needed) {
      return nullptr;
    }
    const bool cpp = options->cppFrames;
    lock.unlock();
    return torch::CapturedTraceback::gather(/*python=*/true, /*script=*/true, cpp);
  }
};

/// Throws in a forked child, which may have inherited the lock held.
Recorder& recorder() {
  if (inBadFork()) {
    lazyInit();
  }
  static auto& instance = *new Recorder();
  return instance;
}

} // namespace

void startHistory(const HistoryOptions& options) {
  const std::scoped_lock lock(recorder().mutex);
  recorder().options = options;
  memoryObservers.attach(recorder());
  cacheObservers.attach(recorder());
}

void stopHistory() {
  const std::scoped_lock lock(recorder().mutex);
  memoryObservers.detach(recorder());
  cacheObservers.detach(recorder());
  recorder().options.reset();
  recorder().stacks.clear(); // Their blocks' ends would go unseen.
}

void clearHistory() {
  const std::scoped_lock lock(recorder().mutex);
  recorder().entries.clear();
}

std::map<c10::DeviceIndex, std::vector<Entry>> history() {
  const std::scoped_lock lock(recorder().mutex);
  std::map<c10::DeviceIndex, std::vector<Entry>> copy;
  for (const auto& [device, trace] : recorder().entries) {
    copy[device].assign(trace.begin(), trace.end());
  }
  return copy;
}

std::vector<SegmentInfo> segments() {
  Recorder& recorded = recorder();
  std::vector<SegmentInfo> all;
  caches().forEachBlock([&](const Block& block) {
    if (block.previous == nullptr) {
      SegmentInfo& segment = all.emplace_back();
      segment.device = block.cache().device();
      segment.address = reinterpret_cast<size_t>(block.pointer);
      segment.stream = std::bit_cast<void*>(block.pool->owner().stream);
      segment.is_large = !block.pool->isSmall();
      segment.owner_private_pool_id = block.pool->owner().id;
    }
    auto& info = all.back().blocks.emplace_back();
    info.size = block.size;
    if (block.counted) {
      info.requested_size = block.requested;
      info.active = true;
      info.allocated = !block.retiring;
      const std::scoped_lock lock(recorded.mutex);
      if (const auto found = recorded.stacks.find(block.pointer); found != recorded.stacks.end()) {
        info.context_when_allocated = found->second;
      }
    }
  });
  return all;
}

std::map<c10::DeviceIndex, size_t> recordedPeaks() {
  const std::scoped_lock lock(recorder().mutex);
  return recorder().peaks;
}

} // namespace openreg::memory
