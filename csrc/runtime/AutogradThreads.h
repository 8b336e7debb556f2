/// The threads on which autograd runs backward, one for each device.
#pragma once

namespace openreg {

/// Gives each device its thread, if it has none. Autograd counts devices once, at the process's
/// first backward pass, and so misses a backend that is loaded after a pass on the CPU.
void startAutogradThreads();

/// Waits, briefly at most, until autograd's threads have let go of earlier backward passes. Call it
/// without the GIL.
///
/// `backward()` returns while a device's thread may still hold the pass, and with it tensors,
/// which look like a leak, and Python objects: asking for the GIL during shutdown aborts.
void settleAutogradThreads();

} // namespace openreg
