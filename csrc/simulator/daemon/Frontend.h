/// What the host's side needs from Python, which the bindings supply when they load.
#pragma once

#include <c10/util/FunctionRef.h>

#include <string>
#include <vector>

namespace openreg::daemon {

struct Frontend {
  /// Starts a daemon, given the fields of `Startup` as further arguments.
  std::vector<std::string> command;
  /// The files of the operator libraries that this process has loaded.
  std::vector<std::string> (*libraries)() = nullptr;
  /// Whether `work`, which may call Python, ended without an error. An interrupt is passed on.
  bool (*attempt)(c10::function_ref<void()> work) = nullptr;
};

inline Frontend frontend;

} // namespace openreg::daemon
