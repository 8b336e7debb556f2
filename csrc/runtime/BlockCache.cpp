#include "runtime/BlockCache.h"

#include <algorithm>

#include "runtime/Observer.h"

namespace openreg {
namespace {

using c10::CachingAllocator::StatArray;
using c10::CachingAllocator::StatType;
using Action = MemoryEvent::Action;

constexpr size_t kMiB = size_t{1} << 20U;
constexpr size_t kBlockUnit = 512;
constexpr size_t kLargestSmallBlock = kMiB;
constexpr size_t kSegmentUnit = 2 * kMiB;
constexpr size_t kLargestSharingBlock = 10 * kMiB;
constexpr size_t kSharedSegment = 20 * kMiB;

size_t roundUp(size_t size, size_t unit) {
  return (size + unit - 1) / unit * unit;
}

size_t preferredSegmentSize(size_t size) {
  return size > kLargestSmallBlock && size < kLargestSharingBlock ? kSharedSegment
                                                                  : roundUp(size, kSegmentUnit);
}

// Each statistic is kept overall, and for the block's kind of pool.

C10_ALWAYS_INLINE void increase(StatArray& stat, const Block* block, size_t amount) {
  stat[static_cast<size_t>(StatType::AGGREGATE)].increase(amount);
  stat[static_cast<size_t>(block->pool->small ? StatType::SMALL_POOL : StatType::LARGE_POOL)]
      .increase(amount);
}

C10_ALWAYS_INLINE void decrease(StatArray& stat, const Block* block, size_t amount) {
  stat[static_cast<size_t>(StatType::AGGREGATE)].decrease(amount);
  stat[static_cast<size_t>(block->pool->small ? StatType::SMALL_POOL : StatType::LARGE_POOL)]
      .decrease(amount);
}

size_t current(const StatArray& stat) {
  return stat[static_cast<size_t>(StatType::AGGREGATE)].current;
}

bool isWholeSegment(const Block* block) {
  return block->previous == nullptr && block->next == nullptr;
}

} // namespace

C10_ALWAYS_INLINE void BlockCache::report(
    Action action, const Block& block, size_t available) const {
  if (isObserved()) {
    const bool isSegment = action == Action::SegmentAlloc || action == Action::SegmentFree;
    notify(
        &Observer::onMemoryEvent,
        MemoryEvent{
            action, device_, block.pointer, block.size, isSegment ? block.size : block.requested,
            block.pool->stream, block.pool->owner, current(stats_.allocated_bytes),
            current(stats_.reserved_bytes), available});
  }
}

Block* BlockCache::allocate(size_t size, const Stream& stream) {
  if (size > settings().memory) {
    throwOutOfMemory(poolFor(size, stream), size); // Before rounding can overflow.
  }
  if (!retiring_.empty()) {
    retireFinished(/*wait=*/false);
  }
  const size_t rounded = roundUp(size, kBlockUnit);
  BlockPool& pool = poolFor(rounded, stream);
  Block smallest{.pointer = nullptr, .size = rounded, .pool = &pool};
  const auto best = pool.blocks.lower_bound(&smallest);
  Block* block = best != pool.blocks.end() ? *best : newSegment(pool, rounded);
  takeFromPool(block);
  split(block, rounded);
  block->requested = size;
  return block;
}

void BlockCache::count(Block* block) {
  block->counted = true;
  increase(stats_.allocation, block, 1);
  increase(stats_.allocated_bytes, block, block->size);
  increase(stats_.active, block, 1);
  increase(stats_.active_bytes, block, block->size);
  increase(stats_.requested_bytes, block, block->requested);
  report(Action::Alloc, *block);
}

void BlockCache::free(Block* block) {
  if (block->counted) {
    decrease(stats_.allocation, block, 1);
    decrease(stats_.allocated_bytes, block, block->size);
    report(Action::FreeRequested, *block);
  }
  const auto users = otherStreams_.empty() ? otherStreams_.end() : otherStreams_.find(block);
  if (users == otherStreams_.end()) {
    retire(block);
    return;
  }
  retiring_.push_back({block, {users->second.begin(), users->second.end()}});
  otherStreams_.erase(users);
}

void BlockCache::recordStream(Block* block, const Stream& stream) {
  if (stream.deviceIndex() == device_ && stream.unwrap().id() == block->pool->stream) {
    return;
  }
  std::vector<Stream>& users = otherStreams_[block];
  if (std::ranges::find(users, stream) == users.end()) {
    users.push_back(stream);
  }
}

std::vector<Stream> BlockCache::recordedStreams(Block* block) const {
  const auto users = otherStreams_.find(block);
  return users == otherStreams_.end() ? std::vector<Stream>() : users->second;
}

void BlockCache::emptyCache() {
  stats_.num_sync_all_streams++;
  retireFinished(/*wait=*/true);
  std::vector<Block*> segments;
  std::set<c10::MempoolId_t> kept;
  for (const auto& [pointer, first] : segments_) {
    const auto owner = privatePools_.find(first->pool->owner);
    if (first->free && isWholeSegment(first) &&
        (owner == privatePools_.end() || owner->second.users == 0)) {
      segments.push_back(first);
    } else {
      kept.insert(first->pool->owner);
    }
  }
  for (Block* segment : segments) {
    check(orFree(segment->pointer));
    takeFromPool(segment);
    decrease(stats_.segment, segment, 1);
    decrease(stats_.reserved_bytes, segment, segment->size);
    stats_.num_device_free++;
    report(Action::SegmentFree, *segment);
    segments_.erase(segment->pointer);
    delete segment;
  }
  std::erase_if(privatePools_, [&](const auto& entry) {
    return entry.second.users == 0 && !kept.contains(entry.first);
  });
}

void BlockCache::route(const Stream& stream, c10::MempoolId_t pool) {
  routes_[stream.unwrap().id()] = pool;
}

void BlockCache::unroute(const Stream& stream) {
  routes_.erase(stream.unwrap().id());
}

void BlockCache::retainPool(c10::MempoolId_t pool) {
  privatePools_[pool].users++;
}

void BlockCache::releasePool(c10::MempoolId_t pool) {
  privatePools_.at(pool).users--;
}

std::vector<SegmentState> BlockCache::segments() const {
  std::set<const Block*> awaiting;
  for (const Retiring& entry : retiring_) {
    awaiting.insert(entry.block);
  }
  std::vector<SegmentState> all;
  for (const auto& [pointer, first] : segments_) {
    all.push_back({device_, first->pool->stream, first->pool->owner, first->pool->small, {}});
    for (const Block* block = first; block != nullptr; block = block->next) {
      BlockState state{block->pointer, block->size, 0, BlockState::Use::Free};
      if (block->counted) {
        state.requested = block->requested;
        state.use =
            awaiting.contains(block) ? BlockState::Use::AwaitingFree : BlockState::Use::Allocated;
      }
      all.back().blocks.push_back(state);
    }
  }
  return all;
}

BlockPool& BlockCache::poolFor(size_t size, const Stream& stream) {
  const bool small = size <= kLargestSmallBlock;
  const c10::StreamId id = stream.unwrap().id();
  const auto route = routes_.find(id);
  const bool routed = route != routes_.end();
  BlockPool& pool = (routed ? privatePools_.at(route->second).pools : pools_)[id][small ? 0 : 1];
  if (C10_UNLIKELY(pool.cache == nullptr)) {
    pool.cache = this;
    pool.stream = id;
    pool.owner = routed ? route->second : c10::MempoolId_t();
    pool.small = small;
  }
  return pool;
}

Block* BlockCache::newSegment(BlockPool& pool, size_t size) {
  if (Block* segment = tryNewSegment(pool, preferredSegmentSize(size))) {
    return segment;
  }
  stats_.num_alloc_retries++;
  emptyCache();
  // Blocks that other streams were using have come back, though their segments may not have.
  Block smallest{.pointer = nullptr, .size = size, .pool = &pool};
  if (const auto best = pool.blocks.lower_bound(&smallest); best != pool.blocks.end()) {
    return *best;
  }
  // CUDA stops after the first of these. The others keep a device of a few MiB usable.
  constexpr size_t kPage = 4096;
  for (const size_t attempt :
       {preferredSegmentSize(size), roundUp(size, 16 * kPage), roundUp(size, kPage)}) {
    if (Block* segment = tryNewSegment(pool, attempt)) {
      return segment;
    }
  }
  throwOutOfMemory(pool, size);
}

Block* BlockCache::tryNewSegment(BlockPool& pool, size_t size) {
  const double allowed = fraction * static_cast<double>(settings().memory);
  if (static_cast<double>(current(stats_.reserved_bytes) + size) > allowed) {
    return nullptr;
  }
  const DeviceGuard guard(device_);
  void* pointer = nullptr;
  const orError_t result = orMalloc(&pointer, size);
  if (result == orErrorOutOfMemory) {
    return nullptr;
  }
  check(result);
  auto* segment = new Block{.pointer = static_cast<char*>(pointer), .size = size, .pool = &pool};
  increase(stats_.segment, segment, 1);
  increase(stats_.reserved_bytes, segment, size);
  stats_.num_device_alloc++;
  segments_.emplace(segment->pointer, segment);
  report(Action::SegmentAlloc, *segment);
  putInPool(segment);
  return segment;
}

void BlockCache::throwOutOfMemory(BlockPool& pool, size_t size) {
  using c10::CachingAllocator::format_size;
  stats_.num_ooms++;
  const DeviceGuard guard(device_);
  size_t available = 0;
  size_t capacity = 0;
  check(orMemGetInfo(&available, &capacity));
  report(
      Action::OutOfMemory, {.pointer = nullptr, .size = size, .pool = &pool, .requested = size},
      available);
  const size_t allocated = current(stats_.allocated_bytes);
  const auto allowed = static_cast<size_t>(fraction * static_cast<double>(capacity));
  C10_THROW_ERROR(
      OutOfMemoryError,
      c10::str(
          "openreg out of memory. Tried to allocate ", format_size(size), ". Device ",
          static_cast<int>(device_), " has a total capacity of ", format_size(capacity),
          " of which ", format_size(available), " is free",
          fraction < 1 ? ", and this process is allowed " + format_size(allowed) : "",
          ". Tensors hold ", format_size(allocated), ", and ",
          format_size(current(stats_.reserved_bytes) - allocated),
          " is reserved but unallocated. Release tensors, use a smaller batch, or raise "
          "OPENREG_MEMORY."));
}

/// Cuts `block` down to `size`, unless the rest would be too small for its pool to use.
void BlockCache::split(Block* block, size_t size) {
  const size_t rest = block->size - size;
  if (rest <= (block->pool->small ? 0 : kLargestSmallBlock)) {
    return;
  }
  Block* tail = spareBlock_ ? spareBlock_.release() : new Block;
  *tail = {
      .pointer = block->pointer + size,
      .size = rest,
      .pool = block->pool,
      .previous = block,
      .next = block->next};
  if (block->next != nullptr) {
    block->next->previous = tail;
  }
  block->next = tail;
  block->size = size;
  putInPool(tail);
}

void BlockCache::absorbNext(Block* block) {
  spareBlock_.reset(block->next);
  block->size += spareBlock_->size;
  block->next = spareBlock_->next;
  if (block->next != nullptr) {
    block->next->previous = block;
  }
}

/// Makes `block` available again, joined with its free neighbours.
void BlockCache::retire(Block* block) {
  if (block->counted) {
    decrease(stats_.active, block, 1);
    decrease(stats_.active_bytes, block, block->size);
    decrease(stats_.requested_bytes, block, block->requested);
    block->counted = false;
    report(Action::FreeCompleted, *block);
  }
  if (block->next != nullptr && block->next->free) {
    takeFromPool(block->next);
    absorbNext(block);
  }
  if (block->previous != nullptr && block->previous->free) {
    block = block->previous;
    takeFromPool(block);
    absorbNext(block);
  }
  putInPool(block);
}

void BlockCache::retireFinished(bool wait) {
  retiring_.remove_if([&](const Retiring& entry) {
    if (wait) {
      std::ranges::for_each(entry.events, &Event::synchronize);
    } else if (!std::ranges::all_of(entry.events, &Event::query)) {
      return false;
    }
    retire(entry.block);
    return true;
  });
}

void BlockCache::putInPool(Block* block) {
  block->free = true;
  BlockPool& pool = *block->pool;
  if (pool.spareNode) {
    pool.spareNode.value() = block;
    pool.blocks.insert(std::exchange(pool.spareNode, {}));
  } else {
    pool.blocks.insert(block);
  }
  if (!isWholeSegment(block)) {
    increase(stats_.inactive_split, block, 1);
    increase(stats_.inactive_split_bytes, block, block->size);
  }
}

void BlockCache::takeFromPool(Block* block) {
  block->free = false;
  block->pool->spareNode = block->pool->blocks.extract(block);
  if (!isWholeSegment(block)) {
    decrease(stats_.inactive_split, block, 1);
    decrease(stats_.inactive_split_bytes, block, block->size);
  }
}

} // namespace openreg
