#pragma once

namespace openreg {

/// Waits, briefly at most, until autograd's threads have let go of earlier backward passes. Call it
/// without the GIL, before the interpreter shuts down.
///
/// `backward()` returns while a device's thread may still hold the pass, and with it Python
/// objects. A thread that asks for the GIL during shutdown aborts the process.
void settleAutogradThreads();

} // namespace openreg
