// What the tests of the simulated driver share. Each starts a driver of its own, and shuts it down.
#pragma once

#include <cstdlib>
#include <string>

#include "Support.h"

namespace openreg::test {

constexpr size_t kCapacity = 16 * kMiB;

inline void configure(const std::string& count, const std::string& memory) {
  must(setenv("OPENREG_DEVICE_COUNT", count.c_str(), 1) == 0);
  must(setenv("OPENREG_MEMORY", memory.c_str(), 1) == 0);
}

inline void configure(int count, size_t capacity) {
  configure(std::to_string(count), std::to_string(capacity));
}

inline orError_t init(int count, size_t capacity) {
  configure(count, capacity);
  return orInit();
}

/// The fixture: an initialized driver with two devices.
struct TwoDevices {
  TwoDevices() {
    must(init(2, kCapacity));
  }

  ~TwoDevices() {
    must(orShutdown());
  }
};

/// Where a kernel finds the byte with this device address.
inline char* in_window(void* device_pointer) {
  orWindow window{};
  must(orGetWindow(&window));
  return static_cast<char*>(device_pointer) + window.offset;
}

} // namespace openreg::test
