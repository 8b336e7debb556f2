#include "simulator/fit/Replay.h"

#include <algorithm>
#include <map>

#include "runtime/allocator/BlockCache.h"

namespace openreg::fit {
namespace {

struct Change {
  double time;
  bool isStart;
  size_t index;
};

/// The allocator's own pools, over segments that have sizes and no memory.
class ImaginedCache {
 public:
  explicit ImaginedCache(size_t limit) : limit_(limit) {}

  Block* allocate(size_t request, c10::StreamId stream) {
    const size_t size = blockSize(std::max<size_t>(request, 1));
    const bool small = size <= kLargestSmallBlock;
    const PoolOwner owner{nullptr, stream, {}};
    BlockPool& pool = pools_.try_emplace({stream, small}, owner, small, stats_).first->second;
    if (Block* const block = pool.take(size)) {
      return block;
    }
    const size_t segmentSize = preferredSegmentSize(size);
    if (current(stats_.reserved_bytes) + segmentSize > std::max(limit_, peak)) {
      emptyCache();
    }
    segments_.push_back(pool.addSegment(&origin_, segmentSize));
    peak = std::max(peak, current(stats_.reserved_bytes));
    return pool.take(size, /*isNew=*/true);
  }

  void emptyCache() {
    std::vector<Block*> kept;
    for (Block* first : segments_) {
      if (first->free && first->isWholeSegment()) {
        first->pool->removeSegment(first);
      } else {
        kept.push_back(first);
      }
    }
    segments_ = std::move(kept);
  }

  size_t peak = 0;

 private:
  size_t limit_;
  char origin_ = 0; ///< Where every segment begins. A pool tells them apart by their numbers.
  DeviceStats stats_;
  BlockCache::Pools pools_;
  std::vector<Block*> segments_;
};

} // namespace

std::vector<size_t> replay(
    const std::vector<Lifetime>& lifetimes, const std::vector<size_t>& limits) {
  std::vector<Change> changes;
  for (size_t index = 0; index < lifetimes.size(); ++index) {
    if (lifetimes[index].start < lifetimes[index].end) {
      changes.push_back({lifetimes[index].start, true, index});
      changes.push_back({lifetimes[index].end, false, index});
    }
  }
  std::ranges::sort(changes, {}, [](const Change& change) {
    return std::tuple(change.time, change.isStart, change.index);
  });
  std::vector<size_t> peaks;
  for (const size_t limit : limits) {
    ImaginedCache cache(limit);
    std::vector<Block*> blocks(lifetimes.size());
    for (const Change& change : changes) {
      Block*& block = blocks[change.index];
      if (change.isStart) {
        block = cache.allocate(lifetimes[change.index].size, lifetimes[change.index].stream);
      } else {
        block->pool->put(block);
      }
    }
    cache.emptyCache(); // Deletes the blocks.
    peaks.push_back(cache.peak);
  }
  return peaks;
}

} // namespace openreg::fit
