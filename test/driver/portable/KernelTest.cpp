// Kernels: what they may call and how they fail.
#include <vector>

#include "Support.h"

using namespace openreg::test;

TEST_CASE_METHOD(Ready, "a kernel's current device is its stream's", "[kernel]") {
  for (const unsigned flags : kBothWays) {
    orStream_t stream = new_stream(last_device());
    int device = -1;
    launch(stream, [&] { must(orGetDevice(&device)); }, flags);
    CHECK(orStreamSynchronize(stream) == orSuccess);
    CHECK(device == last_device());
    CHECK(orGetDevice(&device) == orSuccess);
    CHECK(device == 0);
  }
}

TEST_CASE_METHOD(Ready, "a stream reports its first failure, once", "[kernel]") {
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

TEST_CASE_METHOD(Ready, "a query collects a failure once the stream is idle", "[kernel]") {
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

TEST_CASE_METHOD(Ready, "a trap needs a kernel, and takes any message", "[kernel]") {
  orStream_t stream = new_stream();
  CHECK(orTrap("not in a kernel") == orErrorInvalidValue);

  launch(stream, [] { orTrap(nullptr); });
  CHECK(orStreamSynchronize(stream) == orErrorLaunchFailure);
  CHECK(std::string(orGetErrorDetail()).empty());

  launch(stream, [] { orTrap(std::string(kMiB, 'x').c_str()); });
  CHECK(orStreamSynchronize(stream) == orErrorLaunchFailure);
  CHECK(orGetErrorDetail() == std::string(4095, 'x'));
}

TEST_CASE_METHOD(Ready, "a kernel may not make a call that blocks", "[kernel]") {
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
          orDeviceSynchronize(),
          orEventSynchronize(event),
          orFree(device),
          orFreeHost(pinned),
          orMemcpyAsync(&pageable, device, 1, idle)};
    };
    launch(stream, kernel, flags);
    CHECK(orStreamSynchronize(stream) == orSuccess);
    CHECK(results == std::vector(7, orErrorNotPermitted));
  }
}

TEST_CASE_METHOD(Ready, "a kernel may make calls that do not block", "[kernel]") {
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
