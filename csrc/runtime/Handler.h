/// Note [Observers]
///
/// Tools watch the runtime through this one interface, so that the runtime knows none of them.
/// With no observer attached, a notification costs one branch.
///
/// Notifications describe the program as CUDA would run it. Waits that only the simulator needs,
/// such as the fallback's, are not reported.
#pragma once

#include <c10/util/ArrayRef.h>

#include <array>
#include <atomic>

#include "runtime/Stream.h"

namespace openreg {

struct Launch;
struct MemoryEvent;

/// Called on the acting thread, with none of the runtime's locks held. Only the functions marked
/// so may throw.
class Observer {
 public:
  Observer() = default;
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  virtual ~Observer() = default;

  /// Before work is submitted. May throw to refuse it.
  virtual void onLaunch(const Launch& /*what*/, const Stream& /*stream*/) {}
  /// Just before and just after accepted work enters its stream, or is done by this thread.
  virtual void onLaunchBegin(const Launch& /*what*/, const Stream& /*stream*/) {}
  virtual void onLaunchEnd(const Stream& /*stream*/) {}
  /// After a fallback has finished, or a copy to or from the host has been submitted. May throw.
  virtual void onSubmitted(const Launch& /*what*/, const Stream& /*stream*/) {}
  /// Before a storage's bytes move to a new allocation. May throw.
  virtual void onMove(void* /*to*/, const void* /*from*/, size_t /*size*/, const Stream& /*on*/) {}

  virtual void onEventRecord(orEvent_t /*event*/, const Stream& /*stream*/) {}
  virtual void onEventWait(orEvent_t /*event*/, const Stream& /*waiter*/) {}
  virtual void onEventDestroy(orEvent_t /*event*/) {}
  virtual void onStreamWait(const Stream& /*source*/, const Stream& /*waiter*/) {}

  /// Before the host waits for a device. May throw to refuse it.
  virtual void beforeSync() {}

  // The host has learnt, by waiting or by asking, that work is complete.
  virtual void onEventComplete(orEvent_t /*event*/) {}
  virtual void onStreamComplete(const Stream& /*stream*/) {}
  virtual void onDeviceComplete(c10::DeviceIndex /*device*/) {}

  /// Before device memory is given to a tensor. May throw to refuse it.
  virtual void beforeAllocate(size_t /*size*/, c10::DeviceIndex /*device*/) {}
  virtual void onAllocate(void* /*pointer*/, size_t /*size*/, c10::DeviceIndex /*device*/) {}
  /// Before device or pinned memory is released. Its reuse will wait for the `recorded` streams.
  virtual void onFree(void* /*pointer*/, c10::ArrayRef<Stream> /*recorded*/) {}
  /// From now on another process may read and write this allocation, unseen.
  virtual void onShare(void* /*pointer*/) {}
  /// A step of the caching allocator. The one call made under a lock, the allocator's: it must
  /// use neither device memory nor Python.
  virtual void onMemoryEvent(const MemoryEvent& /*event*/) {}
};

/// `observer` must never be destroyed: another thread may call it just after it is detached.
/// Attaching twice, or detaching a stranger, does nothing.
void attach(Observer& observer);
void detach(Observer& observer);

namespace detail {

inline std::array<std::atomic<Observer*>, 12> observers;
inline std::atomic<int> observerCount{0};

} // namespace detail

inline bool isObserved() {
  return C10_UNLIKELY(detail::observerCount.load(std::memory_order_relaxed) != 0);
}

template <typename Method, typename... Args>
void notify(Method method, const Args&... args) {
  if (isObserved()) {
    for (const auto& slot : detail::observers) {
      if (Observer* observer = slot.load(std::memory_order_acquire)) {
        (observer->*method)(args...);
      }
    }
  }
}

} // namespace openreg
