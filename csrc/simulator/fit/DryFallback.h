/// A fallback call in a dry run. Unlike a kernel it allocates its own results, so skipping it takes
/// their shapes.
#pragma once

#include "runtime/Launch.h"

namespace openreg::fit {

/// `next` computes the call. Either way, the task's stack then ends with its results.
void runOrSkipFallback(Task& task, Next next);

} // namespace openreg::fit
