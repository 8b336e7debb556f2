// Allocating and freeing memory, and the window.
#include <sys/mman.h>

#include <csignal>
#include <cstdint>
#include <cstring>
#include <vector>

#include "Support.h"

using namespace openreg::test;

namespace {

size_t free_bytes() {
  size_t free = 0;
  size_t total = 0;
  must(orMemGetInfo(&free, &total));
  must(total == kCapacity);
  return free;
}

orPointerAttributes describe(const void* pointer) {
  orPointerAttributes attributes{};
  must(orPointerGetAttributes(&attributes, pointer));
  return attributes;
}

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
      must(orInit(1, kCapacity));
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

  must(orSetDevice(0));
  CHECK(orFree(memory) == orSuccess);
  must(orSetDevice(1));
  CHECK(free_bytes() == kCapacity);
}

TEST_CASE_METHOD(TwoDevices, "no bytes means a null pointer", "[memory]") {
  void* pointer = &pointer;
  CHECK(orMalloc(&pointer, 0) == orSuccess);
  CHECK(pointer == nullptr);
  pointer = &pointer;
  CHECK(orMallocHost(&pointer, 0) == orSuccess);
  CHECK(pointer == nullptr);
  CHECK(orFree(nullptr) == orSuccess);
  CHECK(orFreeHost(nullptr) == orSuccess);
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

TEST_CASE_METHOD(TwoDevices, "freeing waits for the work on every device", "[memory]") {
  for (const bool pinned : {false, true}) {
    char* memory = pinned ? new_pinned_memory(1) : new_device_memory(1, 0);
    orStream_t stream = new_stream(1);
    orMemoryType type = orMemoryTypeUnregistered;
    Gate gate(stream);
    launch(stream, [&] { type = describe(memory).type; });

    BackgroundCall free([&] { return pinned ? orFreeHost(memory) : orFree(memory); });
    CHECK(free.is_blocked());
    gate.open();
    CHECK(free.result() == orSuccess);
    CHECK(type != orMemoryTypeUnregistered);
  }
}

TEST_CASE_METHOD(TwoDevices, "only the start of a live allocation can be freed", "[memory]") {
  char* device = new_device_memory(2);
  char* pinned = new_pinned_memory(2);
  char pageable = 0;
  for (char* wrong : {device + 1, pinned, &pageable, in_window(device)}) {
    CHECK(orFree(wrong) == orErrorInvalidPointer);
  }
  for (char* wrong : {pinned + 1, device, &pageable}) {
    CHECK(orFreeHost(wrong) == orErrorInvalidPointer);
  }
  CHECK(orFree(device) == orSuccess);
  CHECK(orFree(device) == orErrorInvalidPointer);
  CHECK(orFreeHost(pinned) == orSuccess);
  CHECK(orFreeHost(pinned) == orErrorInvalidPointer);
}

TEST_CASE_METHOD(TwoDevices, "any address can be described", "[memory]") {
  char* device = new_device_memory(page_size(), 1);
  orPointerAttributes attributes = describe(device + page_size() - 1);
  CHECK(attributes.type == orMemoryTypeDevice);
  CHECK(attributes.device == 1);
  CHECK(attributes.base == static_cast<void*>(device));
  CHECK(attributes.size == page_size());

  char* pinned = new_pinned_memory(page_size());
  attributes = describe(pinned + 1);
  CHECK(attributes.type == orMemoryTypeHost);
  CHECK(attributes.device == -1);
  CHECK(attributes.base == static_cast<void*>(pinned));

  char* freed = new_device_memory(1);
  must(orFree(freed));
  char pageable = 0;
  for (const char* unknown : std::vector<char*>{nullptr, &pageable, freed, device + page_size()}) {
    attributes = describe(unknown);
    CHECK(attributes.type == orMemoryTypeUnregistered);
    CHECK(attributes.device == -1);
    CHECK(attributes.base == nullptr);
  }
}
