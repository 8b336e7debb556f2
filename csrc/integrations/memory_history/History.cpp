#include "integrations/memory_history/History.h"

#include <c10/util/ApproximateClock.h>

#include <algorithm>
#include <deque>
#include <mutex>
#include <optional>

#include "runtime/Device.h"
#include "runtime/Handler.h"

namespace openreg::memory {
namespace {

using Action = MemoryEvent::Action;

// A Python stack needs the GIL, which must not be taken under the allocator's lock. So it is
// gathered just before, and waits here for the event.
thread_local Traceback allocating;
thread_local Traceback freeing;

class Recorder final : public Observer {
 public:
  void beforeAllocate(size_t /*size*/, c10::DeviceIndex /*device*/) override {
    allocating = gather(Context::LiveBlocks);
  }

  void onFree(void* /*pointer*/, c10::ArrayRef<Stream> /*recorded*/) override {
    freeing = gather(Context::All);
  }

  void onMemoryEvent(const MemoryEvent& event) override {
    const std::scoped_lock lock(mutex);
    if (!options) {
      return;
    }
    Traceback stack;
    switch (event.action) {
      case Action::Alloc:
        stack = stacks[event.pointer] = std::exchange(allocating, nullptr);
        break;
      case Action::OutOfMemory:
        stack = std::exchange(allocating, nullptr);
        break;
      case Action::SegmentAlloc:
      case Action::SegmentFree:
        stack = allocating;
        break;
      case Action::FreeRequested:
        stack = std::exchange(freeing, nullptr);
        break;
      case Action::FreeCompleted:
        stacks.erase(event.pointer);
        break;
    }
    peaks[event.device] = std::max(peaks[event.device], event.allocated);
    if (!options->skipped[static_cast<size_t>(event.action)]) {
      std::deque<Entry>& trace = entries[event.device];
      trace.push_back(
          {event, c10::getTime() / 1000,
           options->context >= Context::Allocations ? stack : nullptr});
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
  Traceback gather(Context needed) {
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
  attach(recorder());
}

void stopHistory() {
  const std::scoped_lock lock(recorder().mutex);
  detach(recorder());
  recorder().options.reset();
  recorder().stacks.clear(); // Their blocks' ends would go unseen.
}

void clearHistory() {
  const std::scoped_lock lock(recorder().mutex);
  recorder().entries.clear();
}

History history() {
  const std::scoped_lock lock(recorder().mutex);
  History copy{.stacks = recorder().stacks};
  for (const auto& [device, trace] : recorder().entries) {
    copy.entries[device].assign(trace.begin(), trace.end());
  }
  return copy;
}

std::map<c10::DeviceIndex, size_t> recordedPeaks() {
  const std::scoped_lock lock(recorder().mutex);
  return recorder().peaks;
}

} // namespace openreg::memory
