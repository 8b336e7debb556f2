// Allocating and freeing memory, and the window.
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <cstring>
#include <vector>

#include "Simulator.h"

using namespace openreg::test;

namespace {

bool is_committed(void* page) {
  unsigned char state = 0;
  must(mincore(page, 1, &state) == 0);
  return (state & 1) != 0;
}

} // namespace

TEST_CASE("host code faults on a device pointer", "[memory]") {
  // Initialize in the child, so that the fault cannot be an effect of forking.
  const auto touch = [](void (*access)(char*)) {
    return run_in_child([&] {
      must(init(1, kCapacity));
      access(new_device_memory(1));
    });
  };
  CHECK(touch([](char* byte) { *in_window(byte) = 1; }) == 0);
  CHECK(touch([](char* byte) { *byte = 1; }) == SIGSEGV);
  CHECK(touch([](char* byte) { must(*byte == 0); }) == SIGSEGV);
}

TEST_CASE_METHOD(TwoDevices, "the window shows every device's bytes", "[memory]") {
  orWindow window{};
  REQUIRE(orGetWindow(&window) == orSuccess);
  for (const int device : {0, 1}) {
    char* memory = new_device_memory(kCapacity, device);
    char* view = memory + window.offset;
    CHECK(static_cast<void*>(view) >= window.base);
    CHECK(static_cast<size_t>(view - static_cast<char*>(window.base)) + kCapacity <= window.size);

    char byte = 0;
    view[kCapacity - 1] = 'w';
    CHECK(orMemcpy(&byte, memory + kCapacity - 1, 1) == orSuccess);
    CHECK(byte == 'w');
  }
}

TEST_CASE_METHOD(TwoDevices, "each device counts its own whole pages", "[memory]") {
  char* memory = new_device_memory(page_size() + 1, 1);
  CHECK(reinterpret_cast<uintptr_t>(memory) % page_size() == 0);
  CHECK(free_bytes() == kCapacity);
  must(orSetDevice(1));
  CHECK(free_bytes() == kCapacity - 2 * page_size());

  size_t free = 0;
  size_t total = 0;
  CHECK(orMemGetInfo(&free, &total) == orSuccess);
  CHECK(total == kCapacity);

  must(orSetDevice(0));
  CHECK(orFree(memory) == orSuccess);
  must(orSetDevice(1));
  CHECK(free_bytes() == kCapacity);
}

TEST_CASE_METHOD(TwoDevices, "running out of memory changes nothing", "[memory]") {
  void* pointer = &pointer;
  for (const size_t size : {kCapacity + 1, SIZE_MAX / 2, SIZE_MAX - page_size(), SIZE_MAX}) {
    CHECK(orMalloc(&pointer, size) == orErrorOutOfMemory);
    CHECK(detail_has(std::to_string(size)));
  }
  CHECK(orMallocHost(&pointer, SIZE_MAX) == orErrorOutOfMemory);
  new_device_memory(kCapacity);
  CHECK(orMalloc(&pointer, 1) == orErrorOutOfMemory);
  CHECK(pointer == &pointer);
}

TEST_CASE_METHOD(TwoDevices, "scattered free memory serves one large request", "[memory]") {
  std::vector<char*> blocks;
  while (free_bytes() > 0) {
    blocks.push_back(new_device_memory(kMiB));
  }
  for (size_t i = 0; i < blocks.size(); i += 2) {
    must(orFree(blocks[i]));
  }
  void* pointer = nullptr;
  CHECK(orMalloc(&pointer, kCapacity / 2) == orSuccess);
}

TEST_CASE_METHOD(TwoDevices, "freed neighbours merge", "[memory]") {
  // Each request outgrows every earlier one, so unmerged holes would use up the addresses.
  for (size_t size = kMiB; 3 * size <= kCapacity; size += kMiB / 4) {
    char* const blocks[] = {
        new_device_memory(size), new_device_memory(size), new_device_memory(size)};
    for (const int index : {0, 2, 1}) {
      must(orFree(blocks[index]));
    }
  }
  void* pointer = nullptr;
  CHECK(orMalloc(&pointer, kCapacity) == orSuccess);
}

TEST_CASE_METHOD(TwoDevices, "freeing gives back those pages and no others", "[memory]") {
  char* before = new_device_memory(1);
  char* memory = new_device_memory(1);
  char* after = new_device_memory(1);
  for (char* block : {before, memory, after}) {
    std::memset(in_window(block), 'x', page_size());
  }
  CHECK(is_committed(in_window(memory)));
  CHECK(orFree(memory) == orSuccess);
  CHECK_FALSE(is_committed(in_window(memory)));
  CHECK(in_window(before)[page_size() - 1] == 'x');
  CHECK(in_window(after)[0] == 'x');
}

TEST_CASE_METHOD(TwoDevices, "the addresses beside an allocation are not its own", "[memory]") {
  char* device = new_device_memory(page_size(), 1);
  const orPointerAttributes attributes = describe(device + page_size());
  CHECK(attributes.type == orMemoryTypeUnregistered);
  CHECK(attributes.device == -1);
  CHECK(attributes.base == nullptr);
  CHECK(orFree(in_window(device)) == orErrorInvalidPointer);
}

TEST_CASE_METHOD(TwoDevices, "a limit binds one device, and leaves its capacity", "[memory]") {
  void* pointer = nullptr;
  REQUIRE(orSetMemoryLimit(kMiB) == orSuccess);
  CHECK(orMalloc(&pointer, kMiB) == orSuccess);
  CHECK(orMalloc(&pointer, 1) == orErrorOutOfMemory);

  size_t free = 0;
  size_t total = 0;
  CHECK(orMemGetInfo(&free, &total) == orSuccess);
  CHECK(free == 0);
  CHECK(total == kCapacity);

  must(orSetDevice(1));
  CHECK(orMalloc(&pointer, kCapacity) == orSuccess);
}

TEST_CASE("with enough addresses, a limit may be far above the capacity", "[memory]") {
  constexpr size_t kLimit = 64 * kCapacity;
  // In a child, because the reservation holds for every later driver of the process.
  CHECK(run_in_child([] {
          must(orReserveAddresses(kLimit));
          must(init(1, kCapacity));
          must(orSetMemoryLimit(kLimit));
          new_device_memory(kLimit);
        }) == 0);
}

TEST_CASE("the host's free memory is known before the driver starts", "[memory]") {
  size_t available = 0;
  CHECK(orGetHostMemory(&available) == orSuccess);
  CHECK(available > 0);
  CHECK(available <= static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * page_size());
  CHECK(orGetHostMemory(nullptr) == orErrorInvalidValue);
}
