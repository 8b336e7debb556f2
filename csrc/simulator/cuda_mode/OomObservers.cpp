#include "simulator/cuda_mode/OomObservers.h"

#include <memory>
#include <mutex>

#include "runtime/Device.h"
#include "runtime/allocator/MemoryEvent.h"
#include "runtime/handlers/CacheObserver.h"

namespace openreg::cuda_mode {
namespace {

struct OomHandler final : CacheObserver {
  bool onOutOfMemory(const MemoryEvent& request) override {
    std::unique_lock lock(mutex);
    const std::shared_ptr<const OomObserver> current = observer;
    lock.unlock();
    if (*current) {
      const size_t capacity = deviceProperties(request.device).totalMemory;
      (*current)(request.device, request.size, capacity, request.available);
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
  if (*replacement) {
    cacheObservers.attach(handler);
  } else {
    cacheObservers.detach(handler);
  }
  handler.observer.swap(replacement);
}

} // namespace openreg::cuda_mode
