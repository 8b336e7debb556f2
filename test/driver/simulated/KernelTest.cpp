// Which thread runs a kernel, and the launches that are refused.
#include <vector>

#include "Simulator.h"

using namespace openreg::test;

TEST_CASE_METHOD(TwoDevices, "only a default launch runs on the calling thread", "[kernel]") {
  for (const unsigned flags : kBothWays) {
    orStream_t stream = new_stream();
    std::thread::id where;
    launch(stream, [&] { where = std::this_thread::get_id(); }, flags);
    CHECK(orStreamSynchronize(stream) == orSuccess);
    CHECK((where == std::this_thread::get_id()) == (flags == orLaunchDefault));
  }
}

TEST_CASE_METHOD(TwoDevices, "a refused launch runs nothing", "[kernel]") {
  orStream_t stream = new_stream();
  CHECK(orLaunchKernel(stream, nullptr, nullptr, orLaunchDefault) == orErrorInvalidValue);
  CHECK(orLaunchKernel(stream, [](void*) { must(false); }, nullptr, 2) == orErrorInvalidValue);
  CHECK(orStreamQuery(stream) == orSuccess);
}

TEST_CASE_METHOD(TwoDevices, "a kernel may launch kernels", "[kernel]") {
  orStream_t stream = new_stream();
  orStream_t other = new_stream();
  std::vector<int> order;
  launch(stream, [&] {
    launch(stream, [&] { order.push_back(2); });
    launch(other, [] { orTrap("inner"); });
    orTrap("outer");
    order.push_back(1);
  });
  CHECK(orStreamSynchronize(stream) == orErrorLaunchFailure);
  CHECK(detail_has("outer"));
  CHECK(orStreamSynchronize(other) == orErrorLaunchFailure);
  CHECK(detail_has("inner"));
  CHECK(order == std::vector{1, 2});
}

TEST_CASE_METHOD(TwoDevices, "a kernel may not shut the driver down", "[kernel]") {
  for (const unsigned flags : kBothWays) {
    orStream_t stream = new_stream();
    orError_t result = orSuccess;
    launch(stream, [&] { result = orShutdown(); }, flags);
    CHECK(orStreamSynchronize(stream) == orSuccess);
    CHECK(result == orErrorNotPermitted);
  }
}

TEST_CASE("no thread starts until work has to be queued", "[stream]") {
  const size_t threads = thread_count();
  const TwoDevices devices;
  orStream_t stream = new_stream();
  const ScopedEvent event;
  launch(stream, [] {});
  CHECK(orMemcpyAsync(new_device_memory(1), "x", 1, stream) == orSuccess);
  CHECK(orEventRecord(event, stream) == orSuccess);
  CHECK(orEventQuery(event) == orSuccess);
  CHECK(orStreamWaitEvent(new_stream(), event) == orSuccess);
  CHECK(thread_count() <= threads); // An earlier test's thread may still have been exiting.
}
