// Many threads at once. These tests are at their best under ThreadSanitizer.
#include "Simulator.h"

using namespace openreg::test;

TEST_CASE("one of many racing calls to orInit wins", "[stress]") {
  configure(2, kCapacity);
  std::atomic<int> winners{0};
  on_all_threads([&](int) {
    const orError_t result = orInit();
    must(result == orSuccess || result == orErrorAlreadyInitialized);
    winners += result == orSuccess ? 1 : 0;
    new_device_memory(1); // The losers find the driver ready, too.
  });
  CHECK(winners == 1);
  CHECK(orShutdown() == orSuccess);
}

TEST_CASE_METHOD(
    TwoDevices, "streams appear, and events and memory come and go, safely", "[stress]") {
  on_all_threads([](int index) {
    const int device = index % 2;
    orStream_t producer = nullptr;
    orStream_t consumer = nullptr;
    for (size_t round = 0; round < 50; ++round) {
      const size_t size = 1 + round * 997;
      const char fill = static_cast<char>('a' + index);
      if (round % 10 == 0) { // Each keeps a thread until the driver shuts down.
        producer = new_stream(device);
        consumer = new_stream(1 - device);
      }
      const ScopedEvent filled(device);
      char* memory = new_device_memory(size, device);
      char* pinned = new_pinned_memory(size);

      launch(producer, [] {}, orLaunchDeferred);
      must(orMemcpyAsync(memory, std::string(size, fill).data(), size, producer));
      must(orEventRecord(filled, producer));
      must(orStreamWaitEvent(consumer, filled));
      must(orMemcpyAsync(pinned, memory, size, consumer));
      must(orSetDevice(1 - device));
      must(orDeviceSynchronize());
      must(std::string_view(pinned, size) == std::string(size, fill));

      must(orFree(memory));
      must(orFreeHost(pinned));
    }
  });
  for (const int device : {0, 1}) {
    void* everything = nullptr;
    must(orSetDevice(device));
    CHECK(orMalloc(&everything, kCapacity) == orSuccess);
  }
}
