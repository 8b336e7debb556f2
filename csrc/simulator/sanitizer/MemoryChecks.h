/// Checks on how a program allocates. Both hold for every thread and device, and nest.
#pragma once

#include <c10/core/Device.h>

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

namespace openreg::sanitizer {

/// Lets `after` allocations succeed and fails the next, once. Returns a token for `cancelOom`.
int64_t injectOom(int64_t after);
void cancelOom(int64_t token);

/// The size, the device and the call site of an allocation.
using LiveAllocation = std::tuple<size_t, c10::DeviceIndex, std::string>;

/// Returns a token for `stopTracking`, which gives the allocations since that are still live.
int64_t startTracking();
std::vector<LiveAllocation> stopTracking(int64_t token);

} // namespace openreg::sanitizer
