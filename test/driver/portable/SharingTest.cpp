// Leases. One process plays both sides: it maps its own memory a second time.
#include <unistd.h>

#include <cstdint>

#include "Support.h"

// A driver may leave these out.
#pragma weak orIpcGetMemHandle
#pragma weak orIpcQuery
#pragma weak orIpcOpenMemHandle
#pragma weak orIpcCloseMemHandle

using namespace openreg::test;

namespace {

orIpcMemHandle lease(const void* pointer, size_t size) {
  orIpcMemHandle handle{};
  REQUIRE(orIpcGetMemHandle(&handle, pointer, size) == orSuccess);
  return handle;
}

bool can_share() {
  const bool can =
      &orIpcQuery != nullptr && orIpcQuery(new_device_memory(1), 1) != orErrorNotSupported;
  if (!can) {
    WARN("Skipped: the driver cannot share memory.");
  }
  return can;
}

} // namespace

TEST_CASE_METHOD(Ready, "an opened handle shows the same bytes, for free", "[sharing]") {
  if (!can_share()) {
    return;
  }
  char* const owned = new_device_memory(2 * page_size()) + page_size() - 2;
  must(orMemcpy(owned, "abc", 3));
  const size_t before = free_bytes();
  const orIpcMemHandle handle = lease(owned, 3);
  void* opened = nullptr;
  REQUIRE(orIpcOpenMemHandle(&opened, handle) == orSuccess);
  close(handle.file);
  CHECK(free_bytes() == before);

  CHECK(read_text(opened, 3) == "abc");
  must(orMemcpy(opened, "xyz", 3));
  CHECK(read_text(owned, 3) == "xyz");
  CHECK(describe(opened).imported != 0);
  CHECK(orFree(describe(opened).base) == orErrorInvalidPointer);
  CHECK(orIpcCloseMemHandle(opened) == orSuccess);
  CHECK(free_bytes() == before);
}

TEST_CASE_METHOD(Ready, "a lease lasts as long as a descriptor or a mapping", "[sharing]") {
  if (!can_share()) {
    return;
  }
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

TEST_CASE_METHOD(Ready, "closing a handle waits for pending work", "[sharing]") {
  if (!can_share()) {
    return;
  }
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

TEST_CASE_METHOD(Ready, "sharing checks its arguments", "[sharing]") {
  if (!can_share()) {
    return;
  }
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
