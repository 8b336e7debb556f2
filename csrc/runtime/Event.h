#pragma once

#include <memory>

#include "runtime/Device.h"
#include "runtime/Error.h"
#include "runtime/Stream.h"

namespace openreg {

/// The work that a stream held at one moment. For the runtime's own ordering; users' events are
/// `c10::Event`s, which Guard.cpp serves.
class Event {
 public:
  explicit Event(const Stream& stream) {
    const DeviceGuard guard(stream.deviceIndex());
    orEvent_t event = nullptr;
    check(orEventCreate(&event, orEventDisableTiming));
    event_.reset(event);
    check(orEventRecord(event, stream.handle()));
  }

  bool query() const {
    return checkReady(orEventQuery(event_.get()));
  }

  void synchronize() const {
    check(orEventSynchronize(event_.get()));
  }

  /// Makes later work on `stream` wait for this event.
  void block(const Stream& stream) const {
    check(orStreamWaitEvent(stream.handle(), event_.get()));
  }

 private:
  struct Destroy {
    void operator()(orEvent_t event) const {
      checkOrWarn(orEventDestroy(event));
    }
  };
  std::unique_ptr<orEvent, Destroy> event_;
};

} // namespace openreg
