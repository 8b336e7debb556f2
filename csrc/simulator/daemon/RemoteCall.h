#pragma once

#include "aten/fallback/Executor.h"

namespace openreg::daemon {

/// Runs `op` in the daemon, on the arguments at the end of `stack`, and leaves its results there.
/// `call` gives the keys, the device and the place for results; its operator may be another form.
///
/// That is one exchange if all memory is the device's and the kernel allocates no result, and
/// otherwise a second one, to fetch what the daemon holds.
void callRemote(const HostCall& call, const c10::OperatorHandle& op, c10::Stack& stack);

} // namespace openreg::daemon
