// Streams: order, waiting and lifetime.
#include <climits>
#include <vector>

#include "Support.h"

using namespace openreg::test;

TEST_CASE_METHOD(TwoDevices, "a stream keeps its device and a clamped priority", "[stream]") {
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

  int device = 0;
  CHECK(orStreamGetDevice(new_stream(1), &device) == orSuccess);
  CHECK(device == 1);
}

TEST_CASE_METHOD(TwoDevices, "a stream runs its work in order", "[stream]") {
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

TEST_CASE_METHOD(TwoDevices, "streams do not wait for one another", "[stream]") {
  const Gate gate(new_stream());
  orStream_t stream = new_stream();
  bool ran = false;
  launch(stream, [&] { ran = true; }, orLaunchDeferred);
  CHECK(orStreamSynchronize(stream) == orSuccess);
  CHECK(ran);
}

TEST_CASE_METHOD(TwoDevices, "a stream is busy until its last kernel returns", "[stream]") {
  orStream_t stream = new_stream();
  Gate gate(stream);
  gate.wait_until_entered(); // The queue is now empty, yet work is still running.
  CHECK(orStreamQuery(stream) == orErrorNotReady);
  gate.open();
  CHECK(orStreamSynchronize(stream) == orSuccess);
  CHECK(orStreamQuery(stream) == orSuccess);
}

TEST_CASE_METHOD(TwoDevices, "an inline kernel holds up other threads' work", "[stream]") {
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

TEST_CASE_METHOD(TwoDevices, "later work cannot delay orStreamSynchronize", "[stream]") {
  orStream_t stream = new_stream();
  Gate earlier(stream);
  BackgroundCall synchronize([&] { return orStreamSynchronize(stream); });
  const Gate later(stream);
  CHECK(synchronize.is_blocked());
  earlier.open();
  CHECK(synchronize.result() == orSuccess);
}

TEST_CASE_METHOD(TwoDevices, "destroying a stream finishes its work", "[stream]") {
  orStream_t stream = new_stream();
  bool ran = false;
  Gate gate(stream);
  launch(stream, [&] {
    orTrap("never collected");
    ran = true;
  });
  BackgroundCall destroy([&] { return orStreamDestroy(stream); });
  CHECK(destroy.is_blocked());
  gate.open();
  CHECK(destroy.result() == orSuccess);
  CHECK(ran);
  CHECK(orDeviceSynchronize() == orSuccess);
}

TEST_CASE("no thread starts until work has to be queued", "[stream]") {
  const size_t threads = thread_count();
  const TwoDevices devices;
  orStream_t stream = new_stream();
  const ScopedEvent event;
  launch(stream, [] {});
  CHECK(orMemsetAsync(new_device_memory(1), 0, 1, stream) == orSuccess);
  CHECK(orEventRecord(event, stream) == orSuccess);
  CHECK(orEventQuery(event) == orSuccess);
  CHECK(orStreamWaitEvent(new_stream(), event) == orSuccess);
  CHECK(thread_count() <= threads); // An earlier test's thread may still have been exiting.
}
