// Allocating, freeing and describing memory.
#include <cstdint>
#include <vector>

#include "Support.h"

using namespace openreg::test;

TEST_CASE_METHOD(Ready, "no bytes means a null pointer", "[memory]") {
  void* pointer = &pointer;
  CHECK(orMalloc(&pointer, 0) == orSuccess);
  CHECK(pointer == nullptr);
  pointer = &pointer;
  CHECK(orMallocHost(&pointer, 0) == orSuccess);
  CHECK(pointer == nullptr);
  CHECK(orFree(nullptr) == orSuccess);
  CHECK(orFreeHost(nullptr) == orSuccess);
}

TEST_CASE_METHOD(Ready, "freeing waits for the work on every device", "[memory]") {
  for (const bool pinned : {false, true}) {
    char* memory = pinned ? new_pinned_memory(1) : new_device_memory(1, 0);
    orStream_t stream = new_stream(last_device());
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

TEST_CASE_METHOD(Ready, "only the start of a live allocation can be freed", "[memory]") {
  char* device = new_device_memory(2);
  char* pinned = new_pinned_memory(2);
  char pageable = 0;
  for (char* wrong : {device + 1, pinned, &pageable}) {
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

TEST_CASE_METHOD(Ready, "any address can be described", "[memory]") {
  char* device = new_device_memory(page_size(), last_device());
  orPointerAttributes attributes = describe(device + page_size() - 1);
  CHECK(attributes.type == orMemoryTypeDevice);
  CHECK(attributes.device == last_device());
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
  for (const char* unknown : std::vector<char*>{nullptr, &pageable, freed}) {
    attributes = describe(unknown);
    CHECK(attributes.type == orMemoryTypeUnregistered);
    CHECK(attributes.device == -1);
    CHECK(attributes.base == nullptr);
  }
}

TEST_CASE_METHOD(Ready, "only a live allocation takes from the free memory", "[memory]") {
  const size_t before = free_bytes();
  char* memory = new_device_memory(kMiB);
  CHECK(free_bytes() == before - describe(memory).size);
  CHECK(orFree(memory) == orSuccess);

  void* pointer = &pointer;
  CHECK(orMalloc(&pointer, before + 1) == orErrorOutOfMemory);
  CHECK(orMalloc(&pointer, SIZE_MAX) == orErrorOutOfMemory);
  CHECK(orMallocHost(&pointer, SIZE_MAX) == orErrorOutOfMemory);
  CHECK(pointer == &pointer);
  CHECK(free_bytes() == before);
}

TEST_CASE_METHOD(Ready, "a kernel finds device memory at the kernel offset", "[memory]") {
  orDeviceProp properties{};
  must(orGetDeviceProperties(&properties, 0));
  orStream_t stream = new_stream();
  char* memory = new_device_memory(1);
  must(orMemcpy(memory, "a", 1));
  launch(stream, [&] { ++memory[properties.kernelOffset]; });
  CHECK(orStreamSynchronize(stream) == orSuccess);
  CHECK(read_text(memory, 1) == "b");
}
