/// What the caching allocator tells tools: each step that it takes.
#pragma once

#include <c10/core/CachingDeviceAllocator.h>

namespace openreg {

/// Scratch space has no events, though the segments taken for it do.
struct MemoryEvent {
  using Action = c10::CachingDeviceAllocator::TraceEntry::Action;

  Action action;
  c10::DeviceIndex device;
  void* pointer;
  size_t size; ///< As counted in the statistics.
  size_t requested;
  c10::StreamId stream;
  c10::MempoolId_t pool;
  size_t allocated; ///< The device's totals, after the event.
  size_t reserved;
  size_t available = 0; ///< From the driver. Only when out of memory.
};

struct AllocationFailure : c10::OutOfMemoryError {
  AllocationFailure(c10::SourceLocation where, std::string message, const MemoryEvent& request)
      : c10::OutOfMemoryError(where, std::move(message)), request(request) {}

  MemoryEvent request;
};

} // namespace openreg
