/// The sanitizer: finds what CUDA gets silently wrong. docs/finding-bugs.md has the rules.
#pragma once

#include <optional>
#include <vector>

#include "simulator/sanitizer/Report.h"

namespace openreg::sanitizer {

/// For the whole process. Calls nest, and the last `stop` forgets all that was tracked.
void start();

/// Returns a finding that has not been raised, if there is one.
std::optional<Finding> stop();

/// Every finding since the last call, raised or not, up to a limit.
std::vector<Finding> takeFindings();

} // namespace openreg::sanitizer
