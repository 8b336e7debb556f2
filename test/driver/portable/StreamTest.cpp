// Streams: order and waiting.
#include <climits>
#include <vector>

#include "Support.h"

using namespace openreg::test;

TEST_CASE_METHOD(Ready, "a stream keeps a clamped priority", "[stream]") {
  int least = 0;
  int greatest = 0;
  REQUIRE(orDeviceGetStreamPriorityRange(&least, &greatest) == orSuccess);
  CHECK(greatest < least);

  const auto priority_for = [](int requested) {
    orStream_t stream = nullptr;
    int priority = 0;
    must(orStreamCreate(&stream, requested));
    must(orStreamGetPriority(stream, &priority));
    return priority;
  };
  CHECK(priority_for(INT_MAX) == least);
  CHECK(priority_for(INT_MIN) == greatest);
}

TEST_CASE_METHOD(Ready, "a stream runs its work in order", "[stream]") {
  orStream_t stream = new_stream();
  std::vector<int> order;
  Gate gate(stream);
  launch(stream, [&] { order.push_back(1); });
  launch(stream, [&] { order.push_back(2); }, orLaunchDeferred);
  launch(stream, [&] { order.push_back(3); });
  CHECK(order.empty());
  gate.open();
  CHECK(orStreamSynchronize(stream) == orSuccess);
  CHECK(order == std::vector{1, 2, 3});
}

TEST_CASE_METHOD(Ready, "streams do not wait for one another", "[stream]") {
  const Gate gate(new_stream());
  orStream_t stream = new_stream();
  bool ran = false;
  launch(stream, [&] { ran = true; }, orLaunchDeferred);
  CHECK(orStreamSynchronize(stream) == orSuccess);
  CHECK(ran);
}

TEST_CASE_METHOD(Ready, "a stream is busy until its last kernel returns", "[stream]") {
  orStream_t stream = new_stream();
  Gate gate(stream);
  gate.wait_until_entered(); // The queue is now empty, yet work is still running.
  CHECK(orStreamQuery(stream) == orErrorNotReady);
  gate.open();
  CHECK(orStreamSynchronize(stream) == orSuccess);
  CHECK(orStreamQuery(stream) == orSuccess);
}

TEST_CASE_METHOD(Ready, "an inline kernel holds up other threads' work", "[stream]") {
  orStream_t stream = new_stream();
  std::latch started{1};
  std::latch release{1};
  std::vector<int> order;
  const std::jthread launcher([&] {
    launch(stream, [&] {
      started.count_down();
      release.wait();
      order.push_back(1);
    });
  });
  started.wait();

  CHECK(orStreamQuery(stream) == orErrorNotReady);
  launch(stream, [&] { order.push_back(2); });
  BackgroundCall synchronize([&] { return orStreamSynchronize(stream); });
  CHECK(synchronize.is_blocked());
  release.count_down();
  CHECK(synchronize.result() == orSuccess);
  CHECK(order == std::vector{1, 2});
}

TEST_CASE_METHOD(Ready, "later work cannot delay orStreamSynchronize", "[stream]") {
  orStream_t stream = new_stream();
  Gate earlier(stream);
  BackgroundCall synchronize([&] { return orStreamSynchronize(stream); });
  const Gate later(stream);
  CHECK(synchronize.is_blocked());
  earlier.open();
  CHECK(synchronize.result() == orSuccess);
}

TEST_CASE_METHOD(Ready, "a shared stream runs each kernel once, in order", "[stress]") {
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
