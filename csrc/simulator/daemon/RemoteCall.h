#pragma once

#include "aten/fallback/Chain.h"

namespace openreg::daemon {

/// Computes `call` in the daemon.
///
/// That is one exchange if all memory is the device's and the kernel allocates no result, and
/// otherwise a second one, to fetch what the daemon holds.
void callRemote(const HostCall& call);

} // namespace openreg::daemon
