/// Carries warnings and an exception from the daemon to the host.
#pragma once

#include <c10/util/FunctionRef.h>

#include "simulator/daemon/Message.h"

namespace openreg::daemon {

/// Runs `work`, and writes what it warned of and threw.
void recordOutcome(Writer& reply, c10::function_ref<void()> work);

/// Issues those warnings here, and throws an exception that Python sees as the same type.
void replayOutcome(Reader& reply);

} // namespace openreg::daemon
