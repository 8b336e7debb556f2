/// The allocator's history, with the stack behind each step: what a memory snapshot is made of.
#pragma once

#include <torch/csrc/profiler/combined_traceback.h>

#include <bitset>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "runtime/allocator/MemoryEvent.h"

namespace openreg::memory {

using Traceback = std::shared_ptr<torch::CapturedTraceback>;

using c10::CachingDeviceAllocator::RecordContext;
using c10::CachingDeviceAllocator::SegmentInfo;

struct HistoryOptions {
  size_t maxEntries; ///< For each device. The oldest go first.
  RecordContext context;
  bool cppFrames;
  std::bitset<16> skipped; ///< By `MemoryEvent::Action`.
};

/// Keeps what has been recorded so far. Neither initializes.
void startHistory(const HistoryOptions& options);
void stopHistory();
void clearHistory();

struct Entry {
  MemoryEvent event;
  int64_t microseconds; ///< Since the Unix epoch.
  Traceback stack;
};

/// By device.
std::map<c10::DeviceIndex, std::vector<Entry>> history();

/// Of every device. A segment's `stream` holds the stream's id, and a block's context is a
/// `Traceback` or null. Does not initialize.
std::vector<SegmentInfo> segments();

/// The most that each device had allocated at any recorded step. No reset affects it.
std::map<c10::DeviceIndex, size_t> recordedPeaks();

} // namespace openreg::memory
