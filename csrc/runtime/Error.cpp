#include "runtime/Error.h"

#include <c10/util/Exception.h>

#include <algorithm>
#include <string>

#include "runtime/Profile.h"

namespace openreg {
namespace {

std::string describe(orError_t error) {
  if (error == orErrorForked) {
    return c10::str(
        "Cannot re-initialize ", deviceAlias(), " in forked subprocess. To use ", deviceAlias(),
        " with multiprocessing, you must use the 'spawn' start method");
  }
  std::string detail = orGetErrorDetail();
  if (error == orErrorInvalidSetting) {
    return detail;
  }
  return c10::str(
      deviceAlias(), " error: ", orGetErrorString(error), " (", orGetErrorName(error), ")",
      detail.empty() ? "" : ": ", detail);
}

} // namespace

const char* deviceAlias() {
  return profile().name;
}

std::string nameOf(c10::Device device) {
  if (!device.is_privateuseone()) {
    return device.str();
  }
  std::string name = deviceAlias();
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  return device.has_index() ? c10::str(name, ':', static_cast<int>(device.index())) : name;
}

void throwAcceleratorError(int code, const std::string& what) {
  throw c10::AcceleratorError(
      {__func__, __FILE__, __LINE__}, code, c10::str(deviceAlias(), " error: ", what));
}

void throwDriverError(orError_t error) {
  TORCH_CHECK_WITH(
      OutOfMemoryError, error != orErrorOutOfMemory, deviceAlias(), " out of memory. ",
      describe(error));
  C10_THROW_ERROR(Error, describe(error));
}

void checkOrWarn(orError_t result) noexcept {
  if (result != orSuccess && result != orErrorForked) {
    TORCH_WARN(describe(result));
  }
}

} // namespace openreg
