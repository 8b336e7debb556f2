/// The `OPENREG_*` environment variables.
#pragma once

#include <c10/core/ScalarType.h>

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace openreg {

enum class FallbackMode : std::uint8_t { Allow, Warn, Error, Copy };

using DtypeSet = std::bitset<static_cast<size_t>(c10::ScalarType::NumOptions)>;

struct Settings {
  size_t memory = 0; ///< Capacity of each device, in bytes.
  FallbackMode fallback = FallbackMode::Allow;
  DtypeSet unsupportedDtypes;
  bool sanitize = false; // SIMULATOR ONLY
  bool daemon = false; ///< Whether fallback kernels run in another process. // SIMULATOR ONLY
};

// SIMULATOR ONLY BEGIN
/// Each is set by its part as the library loads. A setting that asks for a missing one is refused.
inline bool hasSanitizer = false;
inline bool hasDaemon = false;
// SIMULATOR ONLY END

// Each of these throws, naming the variable and what it accepts, on a bad value.

Settings readSettings();

/// Apart from the rest, because torch counts devices in programs that use none.
int readDeviceCount();

FallbackMode parseFallbackMode(std::string_view text);

} // namespace openreg
