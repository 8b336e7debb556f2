#pragma once

#include <c10/util/Exception.h>

namespace openreg {

/// Drops torch's warnings on this thread for a scope.
class QuietWarnings final : c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}

  c10::WarningUtils::WarningHandlerGuard guard_{this};
};

} // namespace openreg
