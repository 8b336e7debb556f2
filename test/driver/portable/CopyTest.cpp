// Copying memory.
#include <cstring>

#include "Support.h"

using namespace openreg::test;

namespace {

char* pinned_byte(char value) {
  char* byte = new_pinned_memory(1);
  *byte = value;
  return byte;
}

} // namespace

TEST_CASE_METHOD(Ready, "copies work in every direction", "[copy]") {
  constexpr size_t kSize = 6;
  orStream_t stream = new_stream();
  char pageable[2 * kSize] = {};
  char* const places[] = {
      pageable, new_pinned_memory(2 * kSize), new_device_memory(2 * kSize, 0),
      new_device_memory(2 * kSize, last_device())};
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

TEST_CASE_METHOD(Ready, "pinned copies happen in stream order", "[copy]") {
  orStream_t stream = new_stream();
  char* device = new_device_memory(4);
  char* input = new_pinned_memory(4);
  char* output = new_pinned_memory(4);
  std::memcpy(input, "old", 4);
  std::memcpy(output, "---", 4);

  Gate gate(stream);
  CHECK(orMemcpyAsync(device, input, 4, stream) == orSuccess);
  CHECK(orMemcpyAsync(device + 1, pinned_byte('o'), 1, stream) == orSuccess);
  CHECK(orMemcpyAsync(output, device, 4, stream) == orSuccess);
  CHECK(orMemcpy(input, "new", 4) == orSuccess); // Does not wait for the stream.
  CHECK(std::string(output) == "---");
  gate.open();
  CHECK(orStreamSynchronize(stream) == orSuccess);
  CHECK(std::string(output) == "now");
}

TEST_CASE_METHOD(Ready, "a pageable source is read before the call returns", "[copy]") {
  orStream_t stream = new_stream();
  char* device = new_device_memory(1);
  char source = 'a';
  Gate gate(stream);
  CHECK(orMemcpyAsync(device, pinned_byte('z'), 1, stream) == orSuccess);
  CHECK(orMemcpyAsync(device, &source, 1, stream) == orSuccess);
  source = 'b';
  gate.open();
  CHECK(orStreamSynchronize(stream) == orSuccess);
  CHECK(read_text(device, 1) == "a");
}

TEST_CASE_METHOD(Ready, "a pageable destination blocks until it is written", "[copy]") {
  orStream_t stream = new_stream();
  char* device = new_device_memory(1);
  char destination = 0;
  Gate gate(stream);
  CHECK(orMemcpyAsync(device, pinned_byte('a'), 1, stream) == orSuccess);
  BackgroundCall copy([&] { return orMemcpyAsync(&destination, device, 1, stream); });
  CHECK(copy.is_blocked());
  gate.open();
  CHECK(copy.result() == orSuccess);
  CHECK(destination == 'a');
}

TEST_CASE_METHOD(Ready, "a copy may be empty, but may not overrun", "[copy]") {
  orStream_t stream = new_stream();
  CHECK(orMemcpy(nullptr, nullptr, 0) == orSuccess);
  CHECK(orMemcpyAsync(nullptr, nullptr, 0, stream) == orSuccess);
  for (char* memory : {new_device_memory(1), new_pinned_memory(1)}) {
    std::string host(describe(memory).size, 'h');
    CHECK(orMemcpy(memory + 1, host.data(), host.size()) == orErrorInvalidPointer);
    CHECK(orMemcpyAsync(host.data(), memory + 1, host.size(), stream) == orErrorInvalidPointer);
  }
}
