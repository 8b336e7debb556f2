/// Note [Capturing the fallback]
///
/// A CPU kernel makes its results as it runs, but a capture needs them without running anything.
/// So the kernel is first tried on blank host memory, which shows the shapes and strides of its
/// results, and those are allocated on the device. A replay calls it on the captured addresses,
/// through the window, and copies what it returns into them.
#pragma once

#include "runtime/Launch.h"

namespace openreg::graph {

/// Records a fallback call on a capturing stream, and leaves its results, still empty, on its
/// stack.
void captureFallback(const Task& task);

} // namespace openreg::graph
