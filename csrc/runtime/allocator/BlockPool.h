/// Cuts segments into blocks, and joins them again. See Note [The caching allocator].
#pragma once

#include <c10/core/Stream.h>

#include <memory>
#include <set>
#include <tuple>
#include <utility>

#include "runtime/allocator/MemoryStats.h"

namespace openreg {

class BlockCache;
class BlockPool;

/// Blocks up to this size have pools of their own, so that they do not break up large ones.
constexpr size_t kLargestSmallBlock = size_t{1} << 20U;

/// A run of bytes in a segment.
struct Block {
  char* pointer;
  size_t size;
  BlockPool* pool;
  size_t segmentNumber = 0; ///< A pool numbers its segments in the order in which it gets them.
  Block* previous = nullptr; ///< The neighbours within the segment.
  Block* next = nullptr;
  size_t requested : 61 = 0;
  bool free : 1 = true;
  bool counted : 1 = false; ///< In the statistics, which scratch space is not.
  bool retiring : 1 = false; ///< Freed, but other streams may still be using it.

  bool isWholeSegment() const {
    return previous == nullptr && next == nullptr;
  }
  BlockCache& cache() const;
};

/// Whose blocks a pool has.
struct PoolOwner {
  BlockCache* cache;
  c10::StreamId stream;
  c10::MempoolId_t id; ///< Zeros unless the blocks are private.
};

/// The blocks, small or large, of one stream. Not thread-safe.
class BlockPool {
 public:
  BlockPool(PoolOwner owner, bool small, DeviceStats& stats)
      : owner_(std::move(owner)), small_(small), stats_(stats) {}

  /// Returns the segment's first block, which lives until `removeSegment`.
  Block* addSegment(char* pointer, size_t size);
  /// `first` is free, and the whole of its segment.
  void removeSegment(Block* first);

  /// The smallest free block that fits, cut down to about `size`. Null if there is none. One of
  /// `max_split_size_mb` or more is never cut, and so is kept for requests of about its size,
  /// unless it `isNew`.
  Block* take(size_t size, bool isNew = false);
  /// Makes `block` available again, joined with its free neighbours, which may destroy it.
  void put(Block* block);

  /// Changes one of the cache's statistics on behalf of this pool.
  void add(StatArray& stat, size_t amount) const {
    adjust(stat, kind(), static_cast<int64_t>(amount));
  }
  void subtract(StatArray& stat, size_t amount) const {
    adjust(stat, kind(), -static_cast<int64_t>(amount));
  }

  const PoolOwner& owner() const {
    return owner_;
  }
  bool isSmall() const {
    return small_;
  }
  StatType kind() const {
    return small_ ? StatType::SMALL_POOL : StatType::LARGE_POOL;
  }

 private:
  /// Changed in place where that keeps the order, which it does for most cuts and joins.
  struct Entry {
    mutable Block* block;

    bool operator<(const Entry& other) const {
      // As on CUDA, the older segment wins a tie, so the driver's addresses decide nothing.
      return std::tie(block->size, block->segmentNumber, block->pointer) <
          std::tie(other.block->size, other.block->segmentNumber, other.block->pointer);
    }
  };
  using Entries = std::set<Entry>;

  Block* cutTail(Block* block, size_t size);
  void absorbNext(Block* block);
  void insert(Block* block);
  void remove(Entries::iterator entry);
  void countFragments(int64_t number, int64_t bytes);

  PoolOwner owner_;
  bool small_;
  DeviceStats& stats_;
  Entries free_;
  size_t segmentsAdded_ = 0;
  // What the last removal and the last join left over, so that the next need not allocate.
  Entries::node_type spareEntry_;
  std::unique_ptr<Block> spareBlock_;
};

inline BlockCache& Block::cache() const {
  return *pool->owner().cache;
}

} // namespace openreg
