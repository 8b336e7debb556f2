/// Note [Profiling]
///
/// The tracer brackets each launch with two tiny kernels that read the clock, so a time is that
/// of the work in its stream, however long it was queued. A vendor gets the same records from its
/// driver's tracing interface. Kineto.cpp hands them to `torch.profiler`.
#pragma once

#include <c10/core/Device.h>
#include <c10/core/Stream.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace openreg::profiler {

/// One launch. Times are in nanoseconds since the Unix epoch.
struct Record {
  std::string name;
  bool isCopy = false;
  size_t bytes = 0; ///< Of a copy, if known.
  c10::DeviceIndex device = 0;
  c10::StreamId stream = 0;
  int32_t thread = 0; ///< The system's id for the launching thread.
  uint64_t operatorId = 0; ///< Of the innermost operator around the launch, or zero.
  uint64_t annotationId = 0; ///< The same for a `record_function` block.
  std::atomic<int64_t> callBegin{0};
  std::atomic<int64_t> callEnd{0};
  std::atomic<int64_t> begin{0}; ///< Zero, like `end`, until the stream gets there.
  std::atomic<int64_t> end{0};
};

/// Also reports device memory to torch's profiler, if that asks for it.
void startTracing();
std::vector<std::shared_ptr<Record>> stopTracing();

/// The scopes that torch's profiler has open on this thread, innermost last.
struct Scopes {
  std::vector<uint64_t> operators;
  std::vector<uint64_t> annotations;
};

Scopes& openScopes();

} // namespace openreg::profiler
