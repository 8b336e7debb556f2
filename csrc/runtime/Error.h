/// Turns the driver's error codes into torch's exceptions.
#pragma once

#include <c10/core/Device.h>
#include <c10/macros/Macros.h>
#include <openreg.h>

namespace openreg {

// For messages, which libraries match and users search for.
const char* deviceAlias();
std::string nameOf(c10::Device device);

[[noreturn]] void throwAcceleratorError(int code, const std::string& what);

[[noreturn]] void throwDriverError(orError_t error);

/// Throws `OutOfMemoryError` or `RuntimeError` unless `result` is a success.
inline void check(orError_t result) {
  if (C10_UNLIKELY(result != orSuccess)) {
    throwDriverError(result);
  }
}

/// For queries: false if the work is pending, true if done. Throws on failure.
inline bool checkReady(orError_t result) {
  if (result == orErrorNotReady) {
    return false;
  }
  check(result);
  return true;
}

/// For destructors. Silent in a forked child, which only drops what it inherited.
void checkOrWarn(orError_t result) noexcept;

} // namespace openreg
