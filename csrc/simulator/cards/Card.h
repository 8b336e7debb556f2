/// The NVIDIA card that the devices pose as, which `OPENREG_GPU` names.
#pragma once

#include <string>
#include <vector>

namespace openreg::cards {

/// What the simulation depends on. `cards.json` has these and the other properties.
struct Card {
  std::string key;
  std::string name;
  std::vector<std::string> aliases;
  int capability; ///< 89 for 8.9.
  size_t memory;
  int multiprocessors;
  int threadsPerMultiprocessor;
};

/// Only while the package is being imported.
void define(Card card);

/// Null if there is none. Throws if the name is unknown. Follows the variable until `fixChoice`.
const Card* chosen();
void fixChoice(const Card* card);

} // namespace openreg::cards
