#include "runtime/Handler.h"

#include <pthread.h>

#include <algorithm>
#include <mutex>

#include "runtime/Capture.h"
#include "runtime/Device.h"

namespace openreg {
namespace {

std::mutex mutex;

std::atomic<Observer*>* slotOf(Observer* observer) {
  auto* slot = std::find(detail::observers.begin(), detail::observers.end(), observer);
  return slot == detail::observers.end() ? nullptr : slot;
}

/// A forked child may have inherited an observer's lock held, and has no device to watch.
[[maybe_unused]] const int detachesInChild = pthread_atfork(nullptr, nullptr, [] {
  if (isInitialized() || inBadFork()) {
    std::ranges::fill(detail::observers, nullptr);
    detail::observerCount = 0;
    detail::activeCapturer = nullptr;
  }
});

} // namespace

void attach(Observer& observer) {
  const std::scoped_lock lock(mutex);
  if (slotOf(&observer) == nullptr) {
    std::atomic<Observer*>* slot = slotOf(nullptr);
    TORCH_CHECK(slot != nullptr, "openreg has room for ", detail::observers.size(), " observers");
    *slot = &observer;
    ++detail::observerCount;
  }
}

void detach(Observer& observer) {
  const std::scoped_lock lock(mutex);
  if (std::atomic<Observer*>* slot = slotOf(&observer)) {
    *slot = nullptr;
    --detail::observerCount;
  }
}

} // namespace openreg
