#include "runtime/Profile.h"

#include <algorithm>
#include <deque>
#include <mutex>

namespace openreg {
namespace {

DeviceProfile (*profileSource)() = nullptr;

} // namespace

std::atomic<const DeviceProfile*> detail::fixedProfile{nullptr};

const DeviceProfile& detail::askProfileSource() {
  const DeviceProfile answer = profileSource != nullptr ? profileSource() : DeviceProfile();
  // Readers take no lock, so each distinct answer is kept for good.
  static std::mutex mutex;
  static auto& known = *new std::deque<DeviceProfile>();
  const std::scoped_lock lock(mutex);
  const auto found = std::ranges::find(known, answer);
  return found != known.end() ? *found : known.emplace_back(answer);
}

bool setProfileSource(DeviceProfile (*source)()) {
  profileSource = source;
  return true;
}

void fixProfile() {
  detail::fixedProfile = &detail::askProfileSource();
}

} // namespace openreg
