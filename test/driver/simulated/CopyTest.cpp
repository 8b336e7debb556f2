// The copies that the simulated driver refuses.
#include <cstdint>

#include "Simulator.h"

using namespace openreg::test;

TEST_CASE_METHOD(TwoDevices, "a range must lie inside one allocation", "[copy]") {
  const size_t page = page_size();
  orStream_t stream = new_stream();
  char* device = new_device_memory(page);
  new_device_memory(page); // A live neighbour does not excuse an overrun.
  char* pinned = new_pinned_memory(page);
  char* freed = new_device_memory(page);
  must(orFree(freed));
  std::string host(page, 'h');

  for (char* wrong : {device + 1, pinned + 1, freed}) {
    CHECK(orMemcpy(wrong, host.data(), page) == orErrorInvalidPointer);
    CHECK(orMemcpy(host.data(), wrong, page) == orErrorInvalidPointer);
    CHECK(orMemcpyAsync(wrong, host.data(), page, stream) == orErrorInvalidPointer);
    CHECK(orMemcpyAsync(host.data(), wrong, page, stream) == orErrorInvalidPointer);
  }
  CHECK(orMemcpy(device + 1, pinned + 1, SIZE_MAX) == orErrorInvalidPointer);
  CHECK(host == std::string(page, 'h'));
}

TEST_CASE_METHOD(TwoDevices, "null and overlapping ranges are refused unless empty", "[copy]") {
  orStream_t stream = new_stream();
  char* device = new_device_memory(8);
  CHECK(orMemcpy(device, nullptr, 1) == orErrorInvalidValue);
  CHECK(orMemcpy(nullptr, device, 1) == orErrorInvalidValue);
  CHECK(orMemcpy(device, device + 3, 4) == orErrorInvalidValue);
  CHECK(orMemcpyAsync(device + 3, device, 4, stream) == orErrorInvalidValue);

  CHECK(orMemcpy(nullptr, nullptr, 0) == orSuccess);
  CHECK(orMemcpyAsync(nullptr, nullptr, 0, stream) == orSuccess);
}
