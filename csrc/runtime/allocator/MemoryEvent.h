/// What the caching allocator tells tools: each step that it takes, and its state on request.
#pragma once

#include <c10/core/Allocator.h>
#include <c10/core/Stream.h>

#include <cstdint>
#include <vector>

namespace openreg {

/// Scratch space has no events, though the segments taken for it do.
struct MemoryEvent {
  enum class Action : std::uint8_t {
    Alloc,
    FreeRequested,
    FreeCompleted, ///< Later than the request if other streams were using the block.
    SegmentAlloc,
    SegmentFree,
    OutOfMemory,
  };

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

struct BlockState {
  enum class Use : std::uint8_t { Allocated, AwaitingFree, Free };

  void* pointer;
  size_t size;
  size_t requested;
  Use use;
};

struct SegmentState {
  c10::DeviceIndex device;
  c10::StreamId stream;
  c10::MempoolId_t pool;
  bool small;
  std::vector<BlockState> blocks; ///< In order of address, with no gaps.
};

} // namespace openreg
