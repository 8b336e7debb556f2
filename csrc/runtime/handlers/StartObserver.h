/// Called around the driver's start. Neither call may use a device. See Note [Handlers].
#pragma once

#include "runtime/handlers/HandlerList.h"

namespace openreg {

class StartObserver {
 public:
  virtual ~StartObserver() = default;

  /// For reading settings. It throws on a bad one, and is then called again at the next attempt.
  virtual void beforeStart() {}

  virtual void onStart() {}
};

extern constinit HandlerList<StartObserver> startObservers;

} // namespace openreg
