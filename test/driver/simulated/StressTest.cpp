// Many threads at once. These tests are at their best under ThreadSanitizer.
#include <vector>

#include "Support.h"

using namespace openreg::test;

namespace {

constexpr int kThreads = 8;

void on_all_threads(const std::function<void(int)>& body) {
  std::latch ready{kThreads};
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int index = 0; index < kThreads; ++index) {
    threads.emplace_back([&, index] {
      ready.arrive_and_wait();
      body(index);
    });
  }
}

} // namespace

TEST_CASE("one of many racing calls to orInit wins", "[stress]") {
  std::atomic<int> winners{0};
  on_all_threads([&](int) {
    const orError_t result = orInit(2, kCapacity);
    must(result == orSuccess || result == orErrorAlreadyInitialized);
    winners += result == orSuccess ? 1 : 0;
    new_device_memory(1); // The losers find the driver ready, too.
  });
  CHECK(winners == 1);
  CHECK(orShutdown() == orSuccess);
}

TEST_CASE_METHOD(TwoDevices, "a shared stream runs each kernel once, in order", "[stress]") {
  constexpr int kRounds = 2000;
  orStream_t stream = new_stream();
  const ScopedEvent event;
  int total = 0; // Not atomic: the stream is the only thing that protects it.
  on_all_threads([&](int) {
    int next = 0;
    for (int round = 0; round < kRounds; ++round) {
      const auto kernel = [&, round] {
        must(next++ == round);
        ++total;
      };
      launch(stream, kernel, round % 50 == 0 ? orLaunchDeferred : orLaunchDefault);
      if (round % 7 == 0) {
        must(orEventRecord(event, stream));
        must(orEventSynchronize(event));
        must(next == round + 1);
      }
    }
    must(orStreamSynchronize(stream));
  });
  CHECK(total == kThreads * kRounds);
}

TEST_CASE_METHOD(TwoDevices, "streams, events and memory come and go safely", "[stress]") {
  on_all_threads([](int index) {
    const int device = index % 2;
    for (size_t round = 0; round < 50; ++round) {
      const size_t size = 1 + round * 997;
      const char fill = static_cast<char>('a' + index);
      orStream_t producer = new_stream(device);
      orStream_t consumer = new_stream(1 - device);
      const ScopedEvent filled(device);
      char* memory = new_device_memory(size, device);
      char* pinned = new_pinned_memory(size);

      launch(producer, [] {}, orLaunchDeferred);
      must(orMemsetAsync(memory, fill, size, producer));
      must(orEventRecord(filled, producer));
      must(orStreamWaitEvent(consumer, filled));
      must(orMemcpyAsync(pinned, memory, size, consumer));
      must(orStreamDestroy(producer));
      must(orSetDevice(1 - device));
      must(orDeviceSynchronize());
      must(std::string_view(pinned, size) == std::string(size, fill));

      must(orFree(memory));
      must(orFreeHost(pinned));
      must(orStreamDestroy(consumer));
    }
  });
  for (const int device : {0, 1}) {
    void* everything = nullptr;
    must(orSetDevice(device));
    CHECK(orMalloc(&everything, kCapacity) == orSuccess);
  }
}
