#pragma once

#include <c10/util/FunctionRef.h>

#include <string>

namespace openreg::daemon {

/// What the daemon inherits or is told when it starts.
struct Startup {
  int socket;
  int memoryFile;
  int host; ///< The process that it must not outlive.
};

/// The daemon's main loop. Ends the process when the host has gone.
[[noreturn]] void serve(
    const Startup& startup, c10::function_ref<void(const std::string&)> loadLibrary);

} // namespace openreg::daemon
