#include "simulator/cuda_mode/Visibility.h"

#include <c10/util/StringUtil.h>
#include <c10/util/env.h>
#include <openreg.h>

#include <algorithm>
#include <atomic>
#include <numeric>
#include <sstream>

namespace openreg::cuda_mode {
namespace {

std::atomic<bool> ignoresEmpty{false};

} // namespace

int countHiddenDevices() {
  int count = 0;
  if (orGetDeviceCount(&count) != orSuccess) {
    return 0;
  }
  return count - static_cast<int>(visibleDevices(count).size());
}

std::vector<int> visibleDevices(int count) {
  const auto setting = c10::utils::get_env("CUDA_VISIBLE_DEVICES");
  std::vector<int> visible;
  if (!setting || (setting->empty() && ignoresEmpty)) {
    visible.resize(count);
    std::iota(visible.begin(), visible.end(), 0);
    return visible;
  }
  // CUDA stops at the first entry that is not a device, and a repeated one hides them all.
  for (const std::string_view entry : c10::split(*setting, ',')) {
    int device = -1;
    if (!(std::istringstream(std::string(entry)) >> device) || device < 0 || device >= count) {
      break;
    }
    if (std::ranges::count(visible, device) > 0) {
      return {};
    }
    visible.push_back(device);
  }
  return visible;
}

void ignoreEmptyVisibility(bool ignores) {
  ignoresEmpty = ignores;
}

} // namespace openreg::cuda_mode
