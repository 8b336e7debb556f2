#include "runtime/Error.h"

#include <c10/util/Exception.h>

#include <string>

namespace openreg {
namespace {

std::string describe(orError_t error) {
  if (error == orErrorForked) {
    return "Cannot re-initialize openreg in forked subprocess. To use openreg with "
           "multiprocessing, you must use the 'spawn' start method";
  }
  std::string detail = orGetErrorDetail();
  if (error == orErrorInvalidSetting) {
    return detail;
  }
  return c10::str(
      "openreg error: ", orGetErrorString(error), " (", orGetErrorName(error), ")",
      detail.empty() ? "" : ": ", detail);
}

} // namespace

void throwDriverError(orError_t error) {
  TORCH_CHECK_WITH(
      OutOfMemoryError, error != orErrorOutOfMemory, "openreg out of memory. ", describe(error));
  C10_THROW_ERROR(Error, describe(error));
}

void checkOrWarn(orError_t result) noexcept {
  if (result != orSuccess && result != orErrorForked) {
    TORCH_WARN(describe(result));
  }
}

} // namespace openreg
