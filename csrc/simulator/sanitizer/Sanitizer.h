/// The sanitizer: finds what CUDA gets silently wrong. docs/finding-bugs.md has the rules.
#pragma once

#include "simulator/sanitizer/Findings.h"

namespace openreg::sanitizer {

/// For the whole process. Calls nest, and the last `stop` forgets all that was tracked. `ignore`
/// adds to the rules in `OPENREG_SANITIZE_IGNORE`.
int64_t start(bool collects, std::string_view ignore);

/// The scope comes back with the findings that have not been raised.
Scope stop(int64_t id);

/// For a finding that another part has made. Raises it, unless it is collected or ignored, or the
/// sanitizer is off.
void report(const Finding& finding);

/// Every finding since the last call, raised or not, up to a limit.
std::vector<Finding> takeFindings();

/// How many each rule has ignored since the last call. What is left is printed at exit.
std::map<std::string, int64_t> takeIgnored();

} // namespace openreg::sanitizer
