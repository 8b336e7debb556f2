#include "runtime/allocator/MemoryStats.h"

namespace openreg {
namespace {

using c10::CachingAllocator::Stat;

void forEachStat(DeviceStats& stats, void (Stat::*action)()) {
  for (StatArray* array :
       {&stats.allocation, &stats.segment, &stats.active, &stats.inactive_split,
        &stats.allocated_bytes, &stats.reserved_bytes, &stats.active_bytes,
        &stats.inactive_split_bytes, &stats.requested_bytes}) {
    for (Stat& stat : *array) {
      (stat.*action)();
    }
  }
}

} // namespace

void resetAccumulated(DeviceStats& stats) {
  forEachStat(stats, &Stat::reset_accumulated);
  stats.num_alloc_retries = stats.num_ooms = stats.num_sync_all_streams = 0;
  stats.num_device_alloc = stats.num_device_free = 0;
}

void resetPeaks(DeviceStats& stats) {
  forEachStat(stats, &Stat::reset_peak);
}

} // namespace openreg
