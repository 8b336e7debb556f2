#pragma once

namespace openreg {

/// Waits, briefly at most, until autograd's threads have let go of earlier backward passes. Call it
/// without the GIL.
///
/// `backward()` returns while a device's thread may still hold the pass, and with it tensors,
/// which look like a leak, and Python objects: asking for the GIL during shutdown aborts.
void settleAutogradThreads();

} // namespace openreg
