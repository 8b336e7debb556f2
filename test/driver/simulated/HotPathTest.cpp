// The calls that every operator makes. `simulated_tests [benchmark]` prints what they cost.
#ifndef OPENREG_SANITIZED // Sanitizers bring their own operator new, and distort timings.

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <utility>
#include <vector>

#include "Simulator.h"

using namespace openreg::test;

namespace {

thread_local size_t allocations = 0;

std::vector<std::pair<const char*, std::function<orError_t()>>> hot_calls(orStream_t stream) {
  return {
      {"orGetDevice", [device = 0]() mutable { return orGetDevice(&device); }},
      {"orSetDevice", [] { return orSetDevice(1); }},
      {"orStreamQuery", [=] { return orStreamQuery(stream); }},
      {"orStreamSynchronize", [=] { return orStreamSynchronize(stream); }},
      {"orLaunchKernel", [=] { return orLaunchKernel(stream, [](void*) {}, nullptr, 0); }},
  };
}

} // namespace

// Never inlined: the compiler would then see `new` paired with `free`, and warn.
[[gnu::noinline]] void* operator new(size_t size) {
  ++allocations;
  if (void* pointer = std::malloc(size == 0 ? 1 : size)) {
    return pointer;
  }
  throw std::bad_alloc();
}

[[gnu::noinline]] void operator delete(void* pointer) noexcept {
  std::free(pointer);
}

[[gnu::noinline]] void operator delete(void* pointer, size_t /*size*/) noexcept {
  std::free(pointer);
}

TEST_CASE_METHOD(TwoDevices, "calls on an idle stream allocate nothing", "[stream]") {
  for (const auto& [name, call] : hot_calls(new_stream())) {
    INFO(name);
    const size_t before = allocations;
    for (int i = 0; i < 1000; ++i) {
      must(call());
    }
    const size_t after = allocations;
    CHECK(after == before);
  }
}

TEST_CASE_METHOD(TwoDevices, "the cost of calls on an idle stream", "[.][benchmark]") {
  constexpr int kRepeats = 1'000'000;
  orStream_t stream = new_stream();
  launch(stream, [] {}, orLaunchDeferred); // Locks are cheaper until a process has two threads.
  must(orStreamSynchronize(stream));

  for (const auto& [name, call] : hot_calls(stream)) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kRepeats; ++i) {
      call();
    }
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    std::printf("%-20s %5.1f ns\n", name, time.count() / kRepeats);
  }
}

#endif
