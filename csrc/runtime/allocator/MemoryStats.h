/// The caching allocator's statistics, which are CUDA's.
#pragma once

#include <c10/core/CachingDeviceAllocator.h>

#include <cstdint>

namespace openreg {

using c10::CachingAllocator::StatArray;
using c10::CachingAllocator::StatType;
using c10::CachingDeviceAllocator::DeviceStats;

/// Each statistic is kept overall, and for the `kind` of pool, small or large.
C10_ALWAYS_INLINE void adjust(StatArray& stat, StatType kind, int64_t change) {
  auto& overall = stat[static_cast<size_t>(StatType::AGGREGATE)];
  auto& ofKind = stat[static_cast<size_t>(kind)];
  if (change > 0) {
    overall.increase(change);
    ofKind.increase(change);
  } else if (change < 0) {
    overall.decrease(-change);
    ofKind.decrease(-change);
  }
}

inline size_t current(const StatArray& stat) {
  return stat[static_cast<size_t>(StatType::AGGREGATE)].current;
}

} // namespace openreg
