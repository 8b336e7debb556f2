// Copying and filling memory.
#include <cstdint>
#include <cstring>

#include "Support.h"

using namespace openreg::test;

TEST_CASE_METHOD(TwoDevices, "copies work in every direction", "[copy]") {
  constexpr size_t kSize = 6;
  orStream_t stream = new_stream();
  char pageable[2 * kSize] = {};
  char* const places[] = {
      pageable, new_pinned_memory(2 * kSize), new_device_memory(2 * kSize, 0),
      new_device_memory(2 * kSize, 1)};
  for (char* from : places) {
    for (char* place : places) {
      for (const bool async : {false, true}) {
        char* to = place + kSize;
        char result[kSize] = {};
        must(orMemcpy(from, "hello", kSize));
        must(orMemcpy(to, "stale", kSize));
        must(async ? orMemcpyAsync(to, from, kSize, stream) : orMemcpy(to, from, kSize));
        must(orStreamSynchronize(stream));
        must(orMemcpy(result, to, kSize));
        CHECK(std::string(result) == "hello");
      }
    }
  }
}

TEST_CASE_METHOD(TwoDevices, "pinned copies and fills happen in stream order", "[copy]") {
  orStream_t stream = new_stream();
  char* device = new_device_memory(4);
  char* input = new_pinned_memory(4);
  char* output = new_pinned_memory(4);
  std::memcpy(input, "old", 4);
  std::memcpy(output, "---", 4);

  Gate gate(stream);
  CHECK(orMemcpyAsync(device, input, 4, stream) == orSuccess);
  CHECK(orMemsetAsync(device + 1, 'o', 1, stream) == orSuccess);
  CHECK(orMemcpyAsync(output, device, 4, stream) == orSuccess);
  CHECK(orMemcpy(input, "new", 4) == orSuccess); // Does not wait for the stream.
  CHECK(std::string(output) == "---");
  gate.open();
  CHECK(orStreamSynchronize(stream) == orSuccess);
  CHECK(std::string(output) == "now");
}

TEST_CASE_METHOD(TwoDevices, "a pageable source is read before the call returns", "[copy]") {
  orStream_t stream = new_stream();
  char* device = new_device_memory(1);
  char source = 'a';
  Gate gate(stream);
  CHECK(orMemsetAsync(device, 'z', 1, stream) == orSuccess);
  CHECK(orMemcpyAsync(device, &source, 1, stream) == orSuccess);
  source = 'b';
  gate.open();
  CHECK(orStreamSynchronize(stream) == orSuccess);
  CHECK(*in_window(device) == 'a');
}

TEST_CASE_METHOD(TwoDevices, "a pageable destination blocks until it is written", "[copy]") {
  orStream_t stream = new_stream();
  char* device = new_device_memory(1);
  char destination = 0;
  Gate gate(stream);
  CHECK(orMemsetAsync(device, 'a', 1, stream) == orSuccess);
  BackgroundCall copy([&] { return orMemcpyAsync(&destination, device, 1, stream); });
  CHECK(copy.is_blocked());
  gate.open();
  CHECK(copy.result() == orSuccess);
  CHECK(destination == 'a');
}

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
    CHECK(orMemsetAsync(wrong, 0, page, stream) == orErrorInvalidPointer);
  }
  CHECK(orMemcpy(device + 1, pinned + 1, SIZE_MAX) == orErrorInvalidPointer);
  CHECK(orMemsetAsync(pinned, 0, 1, stream) == orErrorInvalidPointer);
  CHECK(orMemsetAsync(host.data(), 0, 1, stream) == orErrorInvalidPointer);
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
  CHECK(orMemsetAsync(nullptr, 0, 0, stream) == orSuccess);
}
