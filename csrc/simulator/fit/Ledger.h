/// Accounts for a dry run's memory: who allocated it, what it is for, and what was live at the
/// peak.
///
/// The devices are far larger than the card, and each cache is held to the card's room. So it
/// empties itself where the card's would, and where that is not enough it is given more.
#pragma once

#include <c10/core/Device.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace openreg::fit {

enum class Use : std::uint8_t { Parameter, Gradient, OptimizerState, Activation, Temporary };

struct Account {
  size_t allocated = 0; ///< At its peak, as is the next.
  size_t reserved = 0;
  std::map<std::pair<std::string, Use>, size_t> atPeak; ///< Bytes by line and use.
  std::optional<std::pair<std::string, size_t>>
      ranOut; ///< The first line that did, and its request.
};

/// For the rest of the process. Does not start the devices.
void openLedger(size_t room);

/// Says what the live allocations at these addresses are for. Until then, what a backward pass, an
/// optimizer's step or a kernel allocates is temporary, and the rest is activations.
void label(const std::vector<uintptr_t>& addresses, Use use);
void setInOptimizerStep(bool isInStep);

/// Of the devices that have been used. `atPeak` is filled only `inDetail`.
std::map<c10::DeviceIndex, Account> accounts(bool inDetail);

} // namespace openreg::fit
