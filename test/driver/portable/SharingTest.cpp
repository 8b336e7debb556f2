// Leases. One process plays both sides: it maps its own memory a second time.
#include <unistd.h>

#include <cstring>

#include "Support.h"

using namespace openreg::test;

namespace {

orIpcMemHandle lease(const void* pointer, size_t size) {
  orIpcMemHandle handle{};
  REQUIRE(orIpcGetMemHandle(&handle, pointer, size) == orSuccess);
  return handle;
}

size_t available() {
  size_t free = 0;
  size_t total = 0;
  REQUIRE(orMemGetInfo(&free, &total) == orSuccess);
  return free;
}

} // namespace

TEST_CASE_METHOD(TwoDevices, "an opened handle shows the same bytes, for free", "[sharing]") {
  char* const owned = new_device_memory(2 * page_size()) + page_size() - 2;
  std::memcpy(in_window(owned), "abc", 4);
  const size_t before = available();
  const orIpcMemHandle handle = lease(owned, 4);
  void* opened = nullptr;
  REQUIRE(orIpcOpenMemHandle(&opened, handle) == orSuccess);
  close(handle.file);
  CHECK(available() == before);

  REQUIRE(orMemcpy(opened, "xyz", 3) == orSuccess);
  CHECK(std::string(in_window(owned)) == "xyz");
  orPointerAttributes attributes{};
  REQUIRE(orPointerGetAttributes(&attributes, opened) == orSuccess);
  CHECK(attributes.imported != 0);
  CHECK(orFree(attributes.base) == orErrorInvalidPointer);

  REQUIRE(orIpcCloseMemHandle(opened) == orSuccess);
  CHECK(available() == before);
  char* const successor = new_device_memory(attributes.size);
  REQUIRE(successor == attributes.base);
  std::memset(in_window(successor), 0, attributes.size);
  CHECK(std::string(in_window(owned)) == "xyz");
}

TEST_CASE_METHOD(TwoDevices, "a lease lasts as long as a descriptor or a mapping", "[sharing]") {
  char* const owned = new_device_memory(1024);
  const orIpcMemHandle handle = lease(owned, 512);
  CHECK(orIpcQuery(owned, 512) == orErrorNotReady);
  CHECK(orIpcQuery(owned + 512, 512) == orSuccess);

  void* opened = nullptr;
  REQUIRE(orIpcOpenMemHandle(&opened, handle) == orSuccess);
  close(handle.file);
  CHECK(orIpcQuery(owned, 512) == orErrorNotReady);
  REQUIRE(orIpcCloseMemHandle(opened) == orSuccess);
  CHECK(orIpcQuery(owned, 512) == orSuccess);
}

TEST_CASE_METHOD(TwoDevices, "closing a handle waits for pending work", "[sharing]") {
  const orIpcMemHandle handle = lease(new_device_memory(8), 8);
  void* opened = nullptr;
  REQUIRE(orIpcOpenMemHandle(&opened, handle) == orSuccess);
  close(handle.file);
  Gate gate(new_stream());
  BackgroundCall closing([&] { return orIpcCloseMemHandle(opened); });
  CHECK(closing.is_blocked());
  gate.open();
  CHECK(closing.result() == orSuccess);
}

TEST_CASE_METHOD(TwoDevices, "sharing checks its arguments", "[sharing]") {
  char* const owned = new_device_memory(page_size());
  orIpcMemHandle handle{};
  CHECK(orIpcGetMemHandle(&handle, owned, 0) == orErrorInvalidPointer);
  CHECK(orIpcGetMemHandle(&handle, owned + 1, page_size()) == orErrorInvalidPointer);
  CHECK(orIpcGetMemHandle(&handle, new_pinned_memory(8), 8) == orErrorInvalidPointer);
  CHECK(orIpcCloseMemHandle(owned) == orErrorInvalidPointer);

  void* opened = nullptr;
  CHECK(orIpcOpenMemHandle(&opened, {-1, 0, 8}) == orErrorInvalidValue);
  handle = lease(owned, 8);
  CHECK(orIpcOpenMemHandle(&opened, {handle.file, SIZE_MAX, 8}) == orErrorInvalidValue);
  close(handle.file);
}
