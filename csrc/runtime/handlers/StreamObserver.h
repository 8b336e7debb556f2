/// Hears how the program orders its work. See Note [Handlers].
#pragma once

#include <string_view>

#include "runtime/Stream.h"
#include "runtime/handlers/HandlerList.h"

namespace openreg {

class StreamObserver {
 public:
  virtual ~StreamObserver() = default;

  virtual void onEventRecord(orEvent_t /*event*/, const Stream& /*stream*/) {}
  virtual void onEventWait(orEvent_t /*event*/, const Stream& /*waiter*/) {}
  virtual void onStreamWait(const Stream& /*source*/, const Stream& /*waiter*/) {}
  virtual void onEventDestroy(orEvent_t /*event*/) {}

  /// Before the host waits for a device on behalf of `op`. It alone may throw, to refuse the call.
  virtual void beforeSync(std::string_view /*op*/) {}

  // The host has learnt, by waiting or by asking, that work is complete.

  virtual void onEventComplete(orEvent_t /*event*/) {}
  virtual void onStreamComplete(const Stream& /*stream*/) {}
  virtual void onDeviceComplete(c10::DeviceIndex /*device*/) {}
};

extern constinit HandlerList<StreamObserver> streamObservers;

} // namespace openreg
