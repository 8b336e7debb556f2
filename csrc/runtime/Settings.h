/// The backend's environment variables. The driver reads those that describe the devices.
#pragma once

#include <c10/core/ScalarType.h>

#include <bitset>
#include <cstdint>
#include <string_view>

namespace openreg {

enum class FallbackMode : std::uint8_t { Allow, Warn, Error, Copy };

using DtypeSet = std::bitset<static_cast<size_t>(c10::ScalarType::NumOptions)>;

struct Settings {
  FallbackMode fallback = FallbackMode::Allow;
  DtypeSet unsupportedDtypes;
};

// Each of these throws, naming the variable and what it accepts, on a bad value.

Settings readSettings();

/// The position of the variable's value among `choices`, whatever its case. Zero if it is unset.
size_t readChoice(
    const char* name, std::initializer_list<std::string_view> choices, std::string_view accepted);

} // namespace openreg
