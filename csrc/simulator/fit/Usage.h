/// A dry run's use of memory: who allocated it, what it is for, and what was live at the peak.
#pragma once

#include <c10/core/Device.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace openreg::fit {

enum class Use : std::uint8_t { Parameter, Gradient, OptimizerState, Activation, Temporary };

struct Peak {
  size_t allocated = 0;
  size_t reserved = 0;
  std::map<std::pair<std::string, Use>, size_t> holders; ///< Bytes by line and use.
};

/// For the rest of the process. Does not start the devices.
void trackUsage();

/// Says what the live allocations at these addresses are for. Until then, what a backward pass, an
/// optimizer's step or a kernel allocates is temporary, and the rest is activations.
void label(const std::vector<uintptr_t>& addresses, Use use);
void setInOptimizerStep(bool isInStep);

/// Of the devices that have been used.
std::map<c10::DeviceIndex, Peak> peaks();

/// The sum of their allocated and reserved peaks, which is quick to ask for and never falls.
size_t sumOfPeaks();

bool hasThisThreadAllocated();

} // namespace openreg::fit
