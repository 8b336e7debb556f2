/// The daemon as an executor. See Note [The device process].
#pragma once

namespace openreg::daemon {

/// Overrides `OPENREG_EXECUTOR`, and returns whether the daemon was in use. It starts at the next
/// use of a device, and stays until this process ends.
bool exchangeEnabled(bool enabled);

} // namespace openreg::daemon
