/// Watches what each kernel reads and writes, for the estimates of what a change would do.
#pragma once

#include <set>
#include <string>

#include "runtime/Launch.h"

namespace openreg::fit {

/// Calls `run`, which computes or skips the task, and then `noteFlow`.
void watchFlow(Task& task, c10::function_ref<void()> run);

/// What has been used, of the things that only some cards have kernels for: `attention`,
/// `bfloat16` and `float8`.
std::set<std::string> kernelKinds();

} // namespace openreg::fit
