/// The places where a dry run has had to guess. See Note [Dry runs].
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace openreg::fit {

struct Guess {
  enum class Kind : std::uint8_t {
    Read, ///< The host read a value that was not computed.
    BoundedSize, ///< A size depends on such values, and took its upper bound.
    UnboundedSize, ///< The same, but no bound is known, so the peak may be any amount too low.
    Computed, ///< A call had to run on such values, for want of a meta kernel.
  };

  std::string line;
  std::string op;
  Kind kind;
  int64_t count = 0;
  int64_t latest = 0; ///< Of two guesses, the one that arose last has the higher number.
};

/// At the user's current line.
void noteGuess(std::string_view op, Guess::Kind kind);

std::vector<Guess> guesses();

} // namespace openreg::fit
