/// Note [Running out in a dry run]
///
/// Each device may allocate what the card has beside CUDA's context, so its cache empties itself
/// where the card's would. Where that is not enough, the program gets the card's error, since it
/// may catch it and go on with less. If it does not, `openreg fit` runs it again, and this time the
/// shortage that ended it is overdrawn: the device is given more, to learn how much is needed.
#pragma once

#include <c10/core/Device.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "simulator/fit/Modules.h"

namespace openreg::fit {

struct Shortage {
  std::string line;
  size_t size;
  ModuleId module;
};

struct Shortages {
  int64_t raised = 0;
  bool hasAllocatedSince = false; ///< Since the last that was raised.
  std::optional<Shortage> firstOverdrawn;
};

/// For the rest of the process. Call it before the devices start. The first `raises` shortages are
/// raised, or with no number all of them, and the rest are overdrawn.
void limitDevices(size_t contextSize, std::optional<int64_t> raises);

Shortages shortages();

/// The bytes that the program has limited itself to, if that is less than the card has room for.
std::optional<size_t> ownLimit(c10::DeviceIndex device);

/// Has `notify` called, with no lock held, each time that one request has been refused `count`
/// times in a row. Call it before the devices start.
void onRepeatedShortage(int64_t count, std::function<void()> notify);

/// With `expandable_segments`, the most that is reserved beyond what is allocated. Otherwise none.
std::optional<size_t> expandableSlack();

} // namespace openreg::fit
