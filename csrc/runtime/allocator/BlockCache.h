/// Note [The caching allocator]
///
/// The driver hands out segments, slowly. The cache cuts them into blocks and keeps freed blocks
/// for reuse, by CUDA's rules and with CUDA's sizes, so that the statistics are the familiar ones.
///
/// A block belongs to the stream it was allocated on. It can be reused there at once, even while
/// kernels that use it are pending, because the new owner's work will queue behind them. Use on
/// another stream has to be declared with `recordStream`, which delays the reuse.
///
/// A graph's replays use the addresses of its capture, also those of tensors that have since been
/// freed. So a capture allocates from a private pool, whose blocks nothing else is given.
#pragma once

#include <c10/util/FunctionRef.h>
#include <c10/util/flat_hash_map.h>

#include <list>
#include <map>
#include <thread>
#include <vector>

#include "runtime/Event.h"
#include "runtime/allocator/BlockPool.h"
#include "runtime/allocator/MemoryEvent.h"

namespace openreg {

/// The size that a request is rounded to, and that of a new segment for a block of that size.
size_t blockSize(size_t size);
size_t preferredSegmentSize(size_t size);

/// The memory of one device. Not thread-safe.
class BlockCache {
 public:
  /// By stream, and by whether the blocks are small.
  using Pools = std::map<std::pair<c10::StreamId, bool>, BlockPool>;

  struct PrivatePool {
    Pools pools;
    int users = 0; ///< `emptyCache` spares its segments while it has any, and forgets it after.
    StatArray reserved;
  };

  explicit BlockCache(c10::DeviceIndex device)
      : device_(device), capacity_(deviceProperties(device).totalMemory) {}

  /// The block starts out uncounted. Throws `OutOfMemoryError` once emptying the cache has failed
  /// to make room.
  Block* allocate(size_t size, const Stream& stream);
  void count(Block* block);
  void free(Block* block);

  void recordStream(Block* block, const Stream& stream);
  std::vector<Stream> recordedStreams(Block* block) const;

  /// Returns every wholly free segment to the driver. Waits for blocks in use on other streams.
  void emptyCache();

  /// Free ones too, in order of address.
  void forEachBlock(c10::function_ref<void(const Block&)> visit) const;

  c10::DeviceIndex device() const {
    return device_;
  }
  DeviceStats& stats() {
    return stats_;
  }
  /// Resets the peaks, or else the running totals.
  void resetStats(bool peaks);

  /// The share of the capacity that the cache may reserve.
  double fraction = configuredFraction();

  std::map<c10::MempoolId_t, PrivatePool> privatePools;
  /// The private pool that a stream allocates from, or failing that a thread. It has a user.
  std::map<c10::StreamId, c10::MempoolId_t> routes;
  std::map<std::thread::id, c10::MempoolId_t> threadRoutes;

 private:
  /// A freed block, with the work of other streams that may still use it.
  struct Retiring {
    Block* block;
    std::vector<Event> events;
  };

  static double configuredFraction();
  BlockPool& poolFor(size_t size, const Stream& stream);
  Block* takeAfterGrowing(BlockPool& pool, size_t size);
  bool tryNewSegment(BlockPool& pool, size_t size);
  [[noreturn]] void throwOutOfMemory(BlockPool& pool, size_t size);
  MemoryEvent describe(MemoryEvent::Action action, const Block& block) const;
  void report(MemoryEvent::Action action, const Block& block) const;
  void countReserved(const BlockPool& pool, int64_t change);
  void retire(Block* block);
  void retireFinished(bool wait);

  c10::DeviceIndex device_;
  size_t capacity_;
  Pools pools_;
  std::map<char*, Block*> segments_; ///< The first block of each.
  ska::flat_hash_map<Block*, std::vector<Stream>> otherStreams_;
  std::list<Retiring> retiring_;
  DeviceStats stats_;
};

} // namespace openreg
