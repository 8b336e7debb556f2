#include "simulator/cuda_mode/OomObservers.h"

#include <memory>
#include <mutex>
#include <optional>

#include "runtime/Device.h"
#include "runtime/Handler.h"
#include "runtime/allocator/MemoryEvent.h"

namespace openreg::cuda_mode {
namespace {

/// The event comes under the allocator's lock, and waits here for the `reclaim` that follows.
thread_local std::optional<MemoryEvent> failedAllocation;

struct OomHandler final : Handler {
  OomHandler() : Handler(Tier::Watch) {}

  void onMemoryEvent(const MemoryEvent& event) override {
    if (event.action == MemoryEvent::Action::OOM) {
      failedAllocation = event;
    }
  }

  bool reclaim() override {
    const std::optional<MemoryEvent> failed = std::exchange(failedAllocation, std::nullopt);
    if (!failed) {
      return false;
    }
    if (notifyAll(&Handler::reclaim)) { // The allocation will be tried again.
      return true;
    }
    std::unique_lock lock(mutex);
    const std::shared_ptr<const OomObserver> current = observer;
    lock.unlock();
    if (*current) {
      const size_t capacity = deviceProperties(failed->device).totalMemory;
      (*current)(failed->device, failed->size, capacity, failed->available);
    }
    return false;
  }

  std::mutex mutex;
  std::shared_ptr<const OomObserver> observer; ///< Copying a Python function would need the GIL.
};

} // namespace

void setOomObserver(OomObserver observer) {
  static auto& handler = *new OomHandler();
  auto replacement = std::make_shared<const OomObserver>(std::move(observer));
  const std::scoped_lock lock(handler.mutex);
  *replacement ? attach(handler) : detach(handler);
  handler.observer.swap(replacement);
}

} // namespace openreg::cuda_mode
