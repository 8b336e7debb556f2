// The environment variables that say which devices exist.
#include <utility>

#include "Simulator.h"

using namespace openreg::test;

namespace {

/// Starts the driver and shuts it down again. Gives the device count and the capacity.
std::pair<int, size_t> devices_for(const char* count, const char* memory) {
  configure(count, memory);
  must(orInit());
  const std::pair result{last_device() + 1, free_bytes()};
  must(orShutdown());
  return result;
}

} // namespace

TEST_CASE("a bad device count is named, and can be corrected", "[settings]") {
  for (const std::string text : {"0", "-1", "65", "1.5", "two", "100%s", "99999999999999999999"}) {
    const std::string message =
        "OPENREG_DEVICE_COUNT='" + text + "' is not valid. It accepts an integer from 1 to 64.";
    int count = 0;
    configure(text, "16m");
    CHECK(orGetDeviceCount(&count) == orErrorInvalidSetting);
    CHECK(orGetErrorDetail() == message);
    CHECK(orInit() == orErrorInvalidSetting);
    CHECK(orGetErrorDetail() == message);
  }
  CHECK(devices_for(" 3 ", "16m").first == 3);
  CHECK(devices_for("", "16m").first == 2);
}

TEST_CASE("a bad size fails orInit alone, and can be corrected", "[settings]") {
  for (const std::string text : {"0", "-1g", "lots", "g", "1 xb", "nan", "inf", "1e9"}) {
    configure("1", text);
    CHECK(last_device() == 0);
    CHECK(orInit() == orErrorInvalidSetting);
    CHECK(
        orGetErrorDetail() ==
        "OPENREG_MEMORY='" + text + "' is not valid. It accepts a size of at least " +
            std::to_string(page_size()) + " bytes, such as 512MiB, 16GB, 1.5g or 1000000.");
  }
  configure("1", "\xff");
  CHECK(orInit() == orErrorInvalidSetting);
  CHECK(detail_has("='?'"));

  CHECK(devices_for("1", "512MiB").second == 512 * kMiB);
  CHECK(devices_for("1", " 16 mb ").second == 16'000'000);
  CHECK(devices_for("1", "1.5M").second == 3 * kMiB / 2);
}

TEST_CASE("the first device count given is final, until orShutdown", "[settings]") {
  configure("3", "16m");
  CHECK(last_device() == 2);
  CHECK(devices_for("many", "16m").first == 3);

  configure("4", "lots");
  CHECK(orInit() == orErrorInvalidSetting); // A failure fixes nothing.
  CHECK(devices_for("1", "16m").first == 1);
}

#ifndef OPENREG_SANITIZED // Sanitizers keep most of the address space for themselves.
TEST_CASE("by default the devices together fit the host", "[settings]") {
  const size_t capacity = devices_for("3", "").second;
  CHECK(capacity > 0);
  CHECK(3 * capacity < proc_size("/proc/meminfo", "MemTotal:"));
}
#endif
