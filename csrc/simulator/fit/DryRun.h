/// Note [Dry runs]
///
/// `openreg fit` runs a program with its real allocations and without its large kernels, whose
/// memory is never touched and so costs the host nothing. What is small is still computed, so that
/// masks, positions and counters are right. A small result of a skipped kernel gets a guess, and
/// what is computed from a guess counts as one. The host reading a guess is noted for the report.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>

namespace openreg::fit {

/// For the rest of the process. Does not start the devices.
void startDryRun();

enum class Doubt : std::uint8_t {
  Value, ///< The host read a guess.
  Shape, ///< A size depends on values that are not known.
  Computed, ///< A large call had to run, for want of a meta kernel.
};

/// How often each has arisen, by line and operator.
std::map<std::tuple<std::string, std::string, Doubt>, int64_t> doubts();

/// Whether more than a single value has gone to the host at a time, so that it may hold weights.
bool hasDownloaded();

} // namespace openreg::fit
