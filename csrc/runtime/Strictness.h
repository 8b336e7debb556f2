#pragma once

#include <atomic>

namespace openreg {

/// Set while the user has asked for mistakes to be reported that a GPU would let pass. One
/// optional part sets it and others read it, so that neither depends on the other.
inline std::atomic<bool> strictChecks{false};

} // namespace openreg
