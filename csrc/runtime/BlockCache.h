/// Note [The caching allocator]
///
/// The driver hands out segments, slowly. The cache cuts them into blocks and keeps freed blocks
/// for reuse, by CUDA's rules and with CUDA's sizes, so that the statistics are the familiar ones.
///
/// A block belongs to the stream it was allocated on. It can be reused there at once, even while
/// kernels that use it are pending, because the new owner's work will queue behind them. Use on
/// another stream has to be declared with `recordStream`, which delays the reuse.
#pragma once

#include <c10/core/CachingDeviceAllocator.h>
#include <c10/util/flat_hash_map.h>

#include <array>
#include <list>
#include <map>
#include <set>
#include <vector>

#include "runtime/Event.h"

namespace openreg {

class BlockCache;
struct BlockPool;

/// A run of bytes in a segment.
struct Block {
  char* pointer;
  size_t size;
  BlockPool* pool;
  Block* previous = nullptr; ///< The neighbours within the segment.
  Block* next = nullptr;
  size_t requested : 62 = 0;
  bool free : 1 = true;
  bool counted : 1 = false; ///< In the statistics, which scratch space is not.
};

/// The free blocks, small or large, of one stream.
struct BlockPool {
  struct BySize {
    bool operator()(const Block* a, const Block* b) const {
      return std::pair(a->size, a->pointer) < std::pair(b->size, b->pointer);
    }
  };
  BlockCache* cache = nullptr;
  orStream_t stream = nullptr;
  bool small = false;
  std::set<Block*, BySize> blocks;
  /// Nearly every insertion follows a removal, whose node it can take instead of allocating.
  std::set<Block*, BySize>::node_type spareNode;
};

/// The memory of one device. Not thread-safe.
class BlockCache {
 public:
  explicit BlockCache(c10::DeviceIndex device) : device_(device) {}

  /// The block starts out uncounted. Throws `OutOfMemoryError` once emptying the cache has failed
  /// to make room.
  Block* allocate(size_t size, const Stream& stream);
  void count(Block* block);
  void free(Block* block);

  void recordStream(Block* block, const Stream& stream);
  std::vector<Stream> recordedStreams(Block* block) const;

  /// Returns every wholly free segment to the driver. Waits for blocks in use on other streams.
  void emptyCache();

  c10::DeviceIndex device() const {
    return device_;
  }
  c10::CachingDeviceAllocator::DeviceStats& stats() {
    return stats_;
  }

  /// The share of the capacity that the cache may reserve.
  double fraction = 1;

 private:
  /// A freed block, with the work of other streams that may still use it.
  struct Retiring {
    Block* block;
    std::vector<Event> events;
  };

  BlockPool& poolFor(size_t size, const Stream& stream);
  Block* newSegment(BlockPool& pool, size_t size);
  Block* tryNewSegment(BlockPool& pool, size_t size);
  [[noreturn]] void throwOutOfMemory(size_t size);
  void split(Block* block, size_t size);
  void absorbNext(Block* block);
  void retire(Block* block);
  void retireFinished(bool wait);
  void putInPool(Block* block);
  void takeFromPool(Block* block);

  c10::DeviceIndex device_;
  std::map<orStream_t, std::array<BlockPool, 2>> pools_;
  ska::flat_hash_map<Block*, std::vector<Stream>> otherStreams_;
  std::list<Retiring> retiring_;
  std::unique_ptr<Block> spareBlock_; ///< From the last join, for the next split.
  c10::CachingDeviceAllocator::DeviceStats stats_;
};

} // namespace openreg
