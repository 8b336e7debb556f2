/// What the sanitizer has to know about an operator beyond its schema.
#pragma once

#include <optional>

#include "runtime/Launch.h"

namespace openreg::sanitizer {

struct OpTraits {
  /// What it does with the values of its inputs.
  enum class Use : std::uint8_t {
    Computes,
    Moves, ///< Rearranges or selects them. See Note [Poison].
    Overwrites, ///< Computes, but ignores the old values of a tensor that it writes.
    Unknown, ///< Some inputs may be there for their shape, or as workspaces.
  };
  Use use = Use::Computes;
  bool indexed = false; ///< Touches only part of its first tensor.
  std::optional<size_t> selector; ///< Which of its reads is an index or a mask, and so not moved.
};

OpTraits traitsOf(const Launch& what);

} // namespace openreg::sanitizer
