/// Records what passes the launch point, on every thread, so that a test can see what ran.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "runtime/Launch.h"

namespace openreg::testing {

/// The operator, the kind, the stream, and the numbers of tensors read and written.
using LaunchRecord = std::tuple<std::string, LaunchKind, c10::Stream, size_t, size_t>;

/// Throws if a log is being kept already.
/// With `skip`, kernels and copies are listed but not run.
void startLaunchLog(bool skip);

std::vector<LaunchRecord> stopLaunchLog();

} // namespace openreg::testing
