/// A dry run's use of memory: who allocated it, what it is for, and how long it lived.
#pragma once

#include <c10/core/Device.h>
#include <c10/core/Stream.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "simulator/fit/Modules.h"

namespace openreg::fit {

enum class Use : std::uint8_t { Parameter, Gradient, OptimizerState, Activation, Temporary };

/// Counts the allocations and frees of all devices, from 1. An allocation is known by its start.
using Time = uint64_t;

struct Allocation {
  Time start = 0;
  Time end = 0; ///< Zero while it is live.
  size_t size = 0;
  size_t requested = 0;
  c10::StreamId stream = 0;
  const std::string* line = nullptr;
  ModuleId module = kNoModule;
  Use use = Use::Activation;
  /// It was computed from weights alone, as a cast or dequantized one is, or it is a weight's
  /// gradient on the way to `.grad`. So its size does not depend on the batch.
  bool followsWeights = false;
  Time source = 0; ///< The only allocation that it was computed from, if there is one.
};

struct DeviceHistory {
  size_t peakAllocated = 0;
  size_t peakReserved = 0;
  Time peakTime = 0;
  /// It has all that were live at the peak. Of the others, it may lack the tiny and the forgotten.
  std::vector<Allocation> allocations;
};

/// For the rest of the process. Does not start the devices.
void trackUsage();

/// Says what the live allocations at these addresses are for, and whose they are. Until then, what
/// a backward pass, an optimizer's step or a kernel allocates is temporary, and the rest is
/// activations. With `kNoModule` they keep their module.
void label(const std::vector<uintptr_t>& addresses, Use use, ModuleId module);
void setInOptimizerStep(bool isInStep);

/// Notes that a kernel computed the allocations at `outputs` from those at `inputs`.
void noteFlow(const std::vector<const void*>& inputs, const std::vector<const void*>& outputs);

Time now();

/// The start of the live allocation at `address`.
std::optional<Time> startOf(uintptr_t address);

/// The most that was allocated on any device since the last call.
size_t takeRecentPeak();

/// Drops from the history what began and ended between two times, unless it was live at a peak.
void forget(Time after, Time until);

/// How many allocations that have ended are in the history.
size_t historyLength();

/// Of the devices that have been used.
std::map<c10::DeviceIndex, DeviceHistory> histories();

/// The sum of their allocated and reserved peaks, which is quick to ask for and never falls.
size_t sumOfPeaks();

bool hasThisThreadAllocated();

} // namespace openreg::fit
