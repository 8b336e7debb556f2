/// Sees each task on its way to the driver. See Note [Handlers] and Note [The launch point].
#pragma once

#include <c10/util/FunctionRef.h>

#include "runtime/handlers/HandlerList.h"

namespace openreg {

struct Task;

/// Passes a call on to the handlers that follow, and in the end carries it out.
using Next = c10::function_ref<void()>;

class LaunchHandler {
 public:
  /// The order in which handlers see a task.
  enum class Tier : std::uint8_t {
    Record, ///< May keep it for later. The other tiers then see it when it runs.
    Check, ///< May refuse it, by throwing.
    Watch, ///< Only looks.
    Replace, ///< May do it differently, or not at all.
    Device, ///< Is part of the device, and sees only work that will really be done.
  };

  explicit LaunchHandler(Tier tier) : tier(tier) {}
  virtual ~LaunchHandler() = default;

  /// Not calling `next()` skips the task.
  virtual void onLaunch(Task& task, Next next) = 0;

  /// Whether the user wants mistakes reported that a GPU would let pass.
  virtual bool isStrict() {
    return false;
  }

  const Tier tier;
};

extern constinit HandlerList<LaunchHandler> launchHandlers;

} // namespace openreg
