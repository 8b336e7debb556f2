/// Turns the driver's error codes into torch's exceptions.
#pragma once

#include <c10/macros/Macros.h>
#include <openreg.h>

namespace openreg {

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
