/// How the runtime hands work to a graph that is being captured. `csrc/simulator/graph/` is the other side,
/// and has the rules. Without that folder, no stream ever captures.
#pragma once

#include <atomic>
#include <cstdint>

#include "runtime/Launch.h"

namespace openreg {

/// Thread-safe. The checks throw if what they are told of is illegal during a capture.
class Capturer {
 public:
  Capturer() = default;
  Capturer(const Capturer&) = delete;
  Capturer& operator=(const Capturer&) = delete;
  virtual ~Capturer() = default;

  /// Zero unless `stream` is capturing.
  virtual uint64_t captureId(const Stream& stream) = 0;

  /// Adds work to the graph that `stream` is capturing.
  virtual void record(
      const Launch& what,
      const Stream& stream,
      std::unique_ptr<detail::Kernel> kernel,
      bool onHost) = 0;

  // Each returns whether the call became part of a graph, and so must not reach the driver.
  virtual bool recordEvent(orEvent_t event, const Stream& stream) = 0;
  virtual bool waitEvent(orEvent_t event, const Stream& waiter) = 0;
  virtual bool waitStream(const Stream& source, const Stream& waiter) = 0;
  virtual void destroyEvent(orEvent_t event) = 0;

  virtual void checkNotCapturing(std::string_view op, const Stream& stream) = 0;
  virtual void checkNotCapturing(std::string_view op, orEvent_t event) = 0;
  virtual void checkNotCapturing(std::string_view op, c10::DeviceIndex device) = 0;
  /// This thread is about to wait for a device.
  virtual void checkHostMayWait(std::string_view op) = 0;
};

namespace detail {

inline std::atomic<Capturer*> activeCapturer{nullptr};

} // namespace detail

/// Null unless some stream is capturing.
inline Capturer* capturer() {
  return detail::activeCapturer.load(std::memory_order_acquire);
}

/// Like an observer, `active` must never be destroyed.
inline void setCapturer(Capturer* active) {
  // Hot paths ask only `isObserved()`, so a capture has to count as an observer.
  static auto& presence = *new Observer();
  detail::activeCapturer = active;
  active != nullptr ? attach(presence) : detach(presence);
}

} // namespace openreg
