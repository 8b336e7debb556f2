// A setting that asks for a part is refused in a build that lacks it.
#include "runtime/Settings.h"
#include "runtime/handlers/StartObserver.h"

namespace openreg {
namespace {

struct MissingParts final : StartObserver {
  void beforeStart() override {
#ifndef OPENREG_HAS_SANITIZER
    readChoice("OPENREG_SANITIZE", {"0"}, "only 0 in this build, which has no sanitizer");
#endif
#ifndef OPENREG_HAS_DAEMON
    readChoice("OPENREG_EXECUTOR", {"inline"}, "only inline in this build, which has no daemon");
#endif
  }
};

[[maybe_unused]] const bool refusesMissingParts = startObservers.attach(*new MissingParts());

} // namespace
} // namespace openreg
