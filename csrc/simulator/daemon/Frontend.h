/// What the host's side needs from Python, which the bindings supply when they load.
#pragma once

#include <c10/macros/Export.h>

#include <string>
#include <vector>

namespace openreg::daemon {

struct Frontend {
  /// Starts a daemon, given the fields of `Startup` as further arguments.
  std::vector<std::string> command;
  /// The files of the operator libraries that this process has loaded.
  std::vector<std::string> (*libraries)() = nullptr;
};

C10_EXPORT inline Frontend frontend;

} // namespace openreg::daemon
