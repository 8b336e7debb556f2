// Events: records, waits and timing.
#include <chrono>

#include "Support.h"

using namespace openreg::test;

TEST_CASE_METHOD(Ready, "an event never recorded is complete", "[event]") {
  orStream_t stream = new_stream();
  const ScopedEvent event;
  CHECK(orEventQuery(event) == orSuccess);
  CHECK(orEventSynchronize(event) == orSuccess);
  CHECK(orStreamWaitEvent(stream, event) == orSuccess);
  CHECK(orStreamQuery(stream) == orSuccess);
}

TEST_CASE_METHOD(Ready, "an event captures only the work before it", "[event]") {
  orStream_t stream = new_stream();
  const ScopedEvent event;
  Gate earlier(stream);
  CHECK(orEventRecord(event, stream) == orSuccess);
  const Gate later(stream);

  CHECK(orEventQuery(event) == orErrorNotReady);
  BackgroundCall synchronize([&] { return orEventSynchronize(event); });
  CHECK(synchronize.is_blocked());
  earlier.open();
  CHECK(synchronize.result() == orSuccess);
  CHECK(orEventQuery(event) == orSuccess);
}

TEST_CASE_METHOD(Ready, "an event and its stream agree on what is complete", "[event]") {
  orStream_t stream = new_stream();
  const ScopedEvent event;
  for (int round = 0; round < 200; ++round) {
    launch(stream, [] {}, orLaunchDeferred);
    must(orEventRecord(event, stream));
    must(round % 2 == 0 ? orEventSynchronize(event) : orStreamSynchronize(stream));
    REQUIRE(orStreamQuery(stream) == orSuccess);
    REQUIRE(orEventQuery(event) == orSuccess);
  }
}

TEST_CASE_METHOD(Ready, "a wait stays with the record that it saw", "[event]") {
  orStream_t producer = new_stream(0);
  orStream_t consumer = new_stream(last_device());
  int produced = 0;
  int consumed = 0;
  Gate gate(producer);
  launch(producer, [&] { produced = 42; });
  orEvent_t event = nullptr;
  must(orEventCreate(&event, orEventDisableTiming));
  must(orEventRecord(event, producer));
  CHECK(orStreamWaitEvent(consumer, event) == orSuccess);
  launch(consumer, [&] { consumed = produced; });

  // Neither a record that completes early nor the event's end releases the wait.
  must(orEventRecord(event, new_stream(0)));
  CHECK(orEventQuery(event) == orSuccess);
  CHECK(orEventDestroy(event) == orSuccess);

  BackgroundCall synchronize([&] { return orStreamSynchronize(consumer); });
  CHECK(synchronize.is_blocked());
  gate.open();
  CHECK(synchronize.result() == orSuccess);
  CHECK(consumed == 42);
}

TEST_CASE_METHOD(Ready, "a later record neither delays a wait nor ends with it", "[event]") {
  orStream_t fast = new_stream();
  orStream_t slow = new_stream();
  orStream_t consumer = new_stream();
  const ScopedEvent event;
  Gate fast_gate(fast);
  const Gate slow_gate(slow);
  must(orEventRecord(event, fast));
  must(orStreamWaitEvent(consumer, event));
  must(orEventRecord(event, slow));

  fast_gate.open();
  CHECK(orStreamSynchronize(consumer) == orSuccess);
  CHECK(orEventQuery(event) == orErrorNotReady);
}

TEST_CASE_METHOD(Ready, "a stream may wait for its own event", "[event]") {
  orStream_t stream = new_stream();
  const ScopedEvent event;
  Gate gate(stream);
  must(orEventRecord(event, stream));
  must(orStreamWaitEvent(stream, event));
  gate.open();
  CHECK(orStreamSynchronize(stream) == orSuccess);
  CHECK(orEventQuery(event) == orSuccess);
}

TEST_CASE_METHOD(Ready, "elapsed time spans the work between two records", "[event]") {
  using Clock = std::chrono::steady_clock;
  using Milliseconds = std::chrono::duration<float, std::milli>;
  orStream_t stream = new_stream();
  const ScopedEvent start;
  const ScopedEvent end;
  float elapsed = 0;

  const auto before_start = Clock::now();
  must(orEventRecord(start, stream));
  const auto after_start = Clock::now();
  Gate gate(stream);
  must(orEventRecord(end, stream));
  CHECK(orEventElapsedTime(&elapsed, start, end) == orErrorNotReady);
  const auto before_end = Clock::now();
  gate.open();
  must(orEventSynchronize(end));
  const auto after_end = Clock::now();

  CHECK(orEventElapsedTime(&elapsed, start, end) == orSuccess);
  CHECK(elapsed >= Milliseconds(before_end - after_start).count());
  CHECK(elapsed <= Milliseconds(after_end - before_start).count());
}

TEST_CASE_METHOD(Ready, "events refuse other devices and missing times", "[event]") {
  if (!has_two_devices()) {
    return;
  }
  orStream_t stream = new_stream(0);
  const ScopedEvent timed(0);
  const ScopedEvent untimed(0, orEventDisableTiming);
  const ScopedEvent unrecorded(0);
  const ScopedEvent foreign(1);
  must(orEventRecord(timed, stream));
  must(orEventRecord(untimed, stream));
  must(orEventRecord(foreign, new_stream(1)));

  float elapsed = 0;
  CHECK(orEventRecord(foreign, stream) == orErrorDeviceMismatch);
  CHECK(orEventElapsedTime(&elapsed, timed, foreign) == orErrorDeviceMismatch);
  CHECK(orEventElapsedTime(&elapsed, timed, untimed) == orErrorNoTiming);
  CHECK(orEventElapsedTime(&elapsed, unrecorded, timed) == orErrorNoTiming);
}
