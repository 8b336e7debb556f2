/// The allocator's history, with the stack behind each step: what a memory snapshot is made of.
#pragma once

#include <torch/csrc/profiler/combined_traceback.h>

#include <bitset>
#include <cstdint>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "runtime/allocator/MemoryEvent.h"

namespace openreg::memory {

using Traceback = std::shared_ptr<torch::CapturedTraceback>;

/// What gets a stack. Each includes those before it.
enum class Context : std::uint8_t { None, LiveBlocks, Allocations, All };

struct HistoryOptions {
  size_t maxEntries; ///< For each device. The oldest go first.
  Context context;
  bool cppFrames;
  std::bitset<8> skipped; ///< By `MemoryEvent::Action`.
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

struct History {
  std::map<c10::DeviceIndex, std::vector<Entry>> entries;
  std::unordered_map<void*, Traceback> stacks; ///< Of live blocks, by address.
};

History history();

/// The most that each device had allocated at any recorded step. No reset affects it.
std::map<c10::DeviceIndex, size_t> recordedPeaks();

} // namespace openreg::memory
