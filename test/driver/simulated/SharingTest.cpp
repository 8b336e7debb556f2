// Imported memory in the window.
#include <unistd.h>

#include <cstring>

#include "Simulator.h"

using namespace openreg::test;

TEST_CASE_METHOD(
    TwoDevices, "an opened handle borrows addresses, and gives them back", "[sharing]") {
  char* const owned = new_device_memory(2 * page_size()) + page_size() - 2;
  std::memcpy(in_window(owned), "abc", 4);
  const size_t before = free_bytes();
  orIpcMemHandle handle{};
  REQUIRE(orIpcGetMemHandle(&handle, owned, 4) == orSuccess);
  void* opened = nullptr;
  REQUIRE(orIpcOpenMemHandle(&opened, handle) == orSuccess);
  close(handle.file);
  CHECK(free_bytes() == before);

  REQUIRE(orMemcpy(opened, "xyz", 3) == orSuccess);
  CHECK(std::string(in_window(owned)) == "xyz");
  orPointerAttributes attributes{};
  REQUIRE(orPointerGetAttributes(&attributes, opened) == orSuccess);
  CHECK(attributes.imported != 0);
  CHECK(orFree(attributes.base) == orErrorInvalidPointer);

  REQUIRE(orIpcCloseMemHandle(opened) == orSuccess);
  CHECK(free_bytes() == before);
  char* const successor = new_device_memory(attributes.size);
  REQUIRE(successor == attributes.base);
  std::memset(in_window(successor), 0, attributes.size);
  CHECK(std::string(in_window(owned)) == "xyz");
}
