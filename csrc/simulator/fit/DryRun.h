/// Note [Dry runs]
///
/// `openreg fit` runs a program with its real allocations and without its large kernels, whose
/// memory is never touched and so costs the host nothing. What is small is still computed, so that
/// masks, positions and counters are right. A small result of a skipped kernel gets a guess, and
/// what is computed from a guess counts as one. Guesses that reach the program go in the report.
#pragma once

namespace openreg::fit {

/// For the rest of the process. Does not start the devices.
void startDryRun();

} // namespace openreg::fit
