/// The process's handler for segmentation faults, installed at the first use of a device. It
/// explains a fault on a device pointer, and passes on every fault that it does not resolve.
#pragma once

#include <c10/macros/Export.h>

#include <atomic>

namespace openreg {

/// Returns true if it has made `address` accessible.
using FaultResolver = bool (*)(const char* address);

/// Gets the first look at each fault.
inline std::atomic<FaultResolver> faultResolver{nullptr};

/// Writes the program's stack to the standard error, in a process that is about to die. Exported,
/// or `_C` would set a copy of its own.
C10_EXPORT inline void (*printProgramStack)() = [] {};

/// Puts our handler ahead of any installed since, because `faulthandler` treats every fault as
/// fatal.
void installFaultHandler();

} // namespace openreg
