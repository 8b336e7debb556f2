/// Note [Device-side asserts]
///
/// A CUDA kernel that meets a bad value cannot raise. The call returns, the next wait for the
/// device reports the failure, and from then on every call fails. The CPU's kernels find the same
/// values and raise, so their errors are caught and put off. CUDA's rules tell them by their text
/// from those that CUDA too finds on the host.
#pragma once

#include <functional>

#include "aten/fallback/Chain.h"

namespace openreg::cuda_mode {

/// If a CPU kernel fails with such a text, the device dies and the call's results are zeros.
FallbackHandler& deviceAsserts();

/// CUDA's code and text for a failed assert.
constexpr int kAssertCode = 710;
constexpr const char* kAssertSummary = "device-side assert triggered";

/// Kills the device. `code` and `summary` are CUDA's, and `details` say where it happened.
void failDevice(int code, const std::string& summary, const std::string& details);

/// Raises the device's failure now, if `CUDA_LAUNCH_BLOCKING` asks for that.
void reportIfBlocking();

/// Brings the device back. Returns the failure's text if no call has raised it yet.
std::optional<std::string> revive();

} // namespace openreg::cuda_mode
