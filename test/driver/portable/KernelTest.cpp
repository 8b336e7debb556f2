// Kernels: where they run, what they may call, and how they fail.
#include <vector>

#include "Support.h"

using namespace openreg::test;

namespace {

constexpr unsigned kBothWays[] = {orLaunchDefault, orLaunchDeferred};

} // namespace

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

TEST_CASE_METHOD(TwoDevices, "a kernel's current device is its stream's", "[kernel]") {
  for (const unsigned flags : kBothWays) {
    orStream_t stream = new_stream(1);
    int device = -1;
    launch(stream, [&] { must(orGetDevice(&device)); }, flags);
    CHECK(orStreamSynchronize(stream) == orSuccess);
    CHECK(device == 1);
    CHECK(orGetDevice(&device) == orSuccess);
    CHECK(device == 0);
  }
}

TEST_CASE_METHOD(TwoDevices, "a stream reports its first failure, once", "[kernel]") {
  for (const unsigned flags : kBothWays) {
    orStream_t stream = new_stream();
    bool later_work_ran = false;
    launch(stream, [] { must(orTrap(std::string(100, 'x').c_str())); }, flags);
    launch(stream, [] { must(orTrap("a consequence")); }, flags);
    launch(stream, [&] { later_work_ran = true; }, flags);

    CHECK(orStreamSynchronize(new_stream()) == orSuccess);
    CHECK(orStreamSynchronize(stream) == orErrorLaunchFailure);
    CHECK(orGetErrorDetail() == std::string(100, 'x'));
    CHECK(later_work_ran);
    CHECK(orStreamSynchronize(stream) == orSuccess);
  }
}

TEST_CASE_METHOD(TwoDevices, "a query collects a failure once the stream is idle", "[kernel]") {
  orStream_t stream = new_stream();
  const ScopedEvent done;
  launch(stream, [] { orTrap("100%s broken"); });
  Gate gate(stream);
  CHECK(orEventRecord(done, stream) == orSuccess);
  CHECK(orStreamQuery(stream) == orErrorNotReady);
  gate.open();

  // None of these collects it.
  char byte = 0;
  char* memory = new_device_memory(1);
  CHECK(orEventSynchronize(done) == orSuccess);
  CHECK(orEventQuery(done) == orSuccess);
  CHECK(orMemcpyAsync(&byte, memory, 1, stream) == orSuccess);
  CHECK(orFree(memory) == orSuccess);

  CHECK(orStreamQuery(stream) == orErrorLaunchFailure);
  CHECK(detail_has("100%s broken"));
  CHECK(orStreamQuery(stream) == orSuccess);
}

TEST_CASE_METHOD(TwoDevices, "a trap needs a kernel, and takes any message", "[kernel]") {
  orStream_t stream = new_stream();
  CHECK(orTrap("not in a kernel") == orErrorInvalidValue);

  launch(stream, [] { orTrap(nullptr); });
  CHECK(orStreamSynchronize(stream) == orErrorLaunchFailure);
  CHECK(std::string(orGetErrorDetail()).empty());

  launch(stream, [] { orTrap(std::string(kMiB, 'x').c_str()); });
  CHECK(orStreamSynchronize(stream) == orErrorLaunchFailure);
  CHECK(orGetErrorDetail() == std::string(4095, 'x'));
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

TEST_CASE_METHOD(TwoDevices, "a kernel may not make a call that blocks", "[kernel]") {
  orStream_t idle = new_stream();
  const ScopedEvent event;
  char* device = new_device_memory(1);
  char* pinned = new_pinned_memory(1);
  for (const unsigned flags : kBothWays) {
    orStream_t stream = new_stream();
    std::vector<orError_t> results;
    const auto kernel = [&] {
      char pageable = 0;
      results = {
          orStreamSynchronize(stream),
          orStreamSynchronize(idle),
          orStreamDestroy(idle),
          orDeviceSynchronize(),
          orEventSynchronize(event),
          orFree(device),
          orFreeHost(pinned),
          orMemcpyAsync(&pageable, device, 1, idle),
          orShutdown()};
    };
    launch(stream, kernel, flags);
    CHECK(orStreamSynchronize(stream) == orSuccess);
    CHECK(results == std::vector(9, orErrorNotPermitted));
  }
}

TEST_CASE_METHOD(TwoDevices, "a kernel may make calls that do not block", "[kernel]") {
  const ScopedEvent event;
  for (const unsigned flags : kBothWays) {
    orStream_t stream = new_stream();
    std::vector<orError_t> queries;
    const auto kernel = [&] {
      const char byte = 1;
      char* memory = new_device_memory(1);
      orPointerAttributes attributes{};
      must(orPointerGetAttributes(&attributes, memory));
      must(orMemcpy(memory, &byte, 1));
      must(orEventRecord(event, stream));
      queries = {orEventQuery(event), orStreamQuery(stream)}; // Both include this very kernel.
    };
    launch(stream, kernel, flags);
    CHECK(orStreamSynchronize(stream) == orSuccess);
    CHECK(queries == std::vector(2, orErrorNotReady));
    CHECK(orEventQuery(event) == orSuccess);
  }
}
