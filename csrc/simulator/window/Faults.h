/// The process's handler for segmentation faults, installed at the first use of a device. It
/// explains a fault on a device pointer, and passes on every fault that it does not resolve.
#pragma once

namespace openreg::sanitizer {

/// Returns true if it has made `address` accessible.
using FaultResolver = bool (*)(const char* address);

/// Gives `resolver` the first look at each fault. Also puts our handler ahead of any installed
/// since, because `faulthandler` treats every fault as fatal.
void resolveFaultsWith(FaultResolver resolver);

} // namespace openreg::sanitizer
