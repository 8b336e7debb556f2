#include "runtime/allocator/BlockCache.h"

#include <algorithm>
#include <set>

#include "runtime/Handler.h"

namespace openreg {
namespace {

using Action = MemoryEvent::Action;

constexpr size_t kMiB = size_t{1} << 20U;
constexpr size_t kBlockUnit = 512;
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

} // namespace

C10_ALWAYS_INLINE void BlockCache::report(
    Action action, const Block& block, size_t available) const {
  if (hasHandlers()) {
    const bool isSegment = action == Action::SEGMENT_ALLOC || action == Action::SEGMENT_FREE;
    notify(
        &Handler::onMemoryEvent,
        MemoryEvent{
            action, device_, block.pointer, block.size, isSegment ? block.size : block.requested,
            block.pool->owner().stream, block.pool->owner().id, current(stats_.allocated_bytes),
            current(stats_.reserved_bytes), available});
  }
}

Block* BlockCache::allocate(size_t size, const Stream& stream) {
  if (size > capacity_) {
    throwOutOfMemory(poolFor(size, stream), size); // Before rounding can overflow.
  }
  if (!retiring_.empty() && routes_.empty()) { // As on CUDA, which asks no event in a capture.
    retireFinished(/*wait=*/false);
  }
  const size_t rounded = roundUp(size, kBlockUnit);
  BlockPool& pool = poolFor(rounded, stream);
  Block* block = pool.take(rounded);
  if (C10_UNLIKELY(block == nullptr)) {
    block = takeAfterGrowing(pool, rounded);
  }
  block->requested = size;
  return block;
}

void BlockCache::count(Block* block) {
  block->counted = true;
  block->pool->add(stats_.allocation, 1);
  block->pool->add(stats_.allocated_bytes, block->size);
  block->pool->add(stats_.active, 1);
  block->pool->add(stats_.active_bytes, block->size);
  block->pool->add(stats_.requested_bytes, block->requested);
  report(Action::ALLOC, *block);
}

void BlockCache::free(Block* block) {
  if (block->counted) {
    block->pool->subtract(stats_.allocation, 1);
    block->pool->subtract(stats_.allocated_bytes, block->size);
    report(Action::FREE_REQUESTED, *block);
  }
  const auto users = otherStreams_.empty() ? otherStreams_.end() : otherStreams_.find(block);
  if (users == otherStreams_.end()) {
    retire(block);
    return;
  }
  block->retiring = true;
  retiring_.push_back({block, {users->second.begin(), users->second.end()}});
  otherStreams_.erase(users);
}

void BlockCache::recordStream(Block* block, const Stream& stream) {
  if (stream.deviceIndex() == device_ && stream.unwrap().id() == block->pool->owner().stream) {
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
    const auto owner = privatePools_.find(first->pool->owner().id);
    if (first->free && first->isWholeSegment() &&
        (owner == privatePools_.end() || owner->second.users == 0)) {
      segments.push_back(first);
    } else {
      kept.insert(first->pool->owner().id);
    }
  }
  for (Block* segment : segments) {
    check(orFree(segment->pointer));
    const Block freed = *segment;
    segments_.erase(freed.pointer);
    freed.pool->removeSegment(segment);
    stats_.num_device_free++;
    report(Action::SEGMENT_FREE, freed);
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

std::optional<c10::MempoolId_t> BlockCache::routeThread(std::optional<c10::MempoolId_t> pool) {
  const auto previous = threadRoutes_.extract(std::this_thread::get_id());
  if (pool) {
    threadRoutes_.emplace(std::this_thread::get_id(), *pool);
  }
  return previous ? std::optional(previous.mapped()) : std::nullopt;
}

int64_t BlockCache::usersOf(c10::MempoolId_t pool) const {
  return privatePools_.contains(pool) ? privatePools_.at(pool).users : 0;
}

void BlockCache::retainPool(c10::MempoolId_t pool) {
  privatePools_[pool].users++;
}

void BlockCache::releasePool(c10::MempoolId_t pool) {
  privatePools_.at(pool).users--;
}

void BlockCache::forEachBlock(c10::function_ref<void(const Block&)> visit) const {
  for (const auto& [pointer, first] : segments_) {
    for (const Block* block = first; block != nullptr; block = block->next) {
      visit(*block);
    }
  }
}

BlockPool& BlockCache::poolFor(size_t size, const Stream& stream) {
  const bool small = size <= kLargestSmallBlock;
  const c10::StreamId id = stream.unwrap().id();
  const c10::MempoolId_t* route = routes_.contains(id) ? &routes_[id] : nullptr;
  if (route == nullptr && !threadRoutes_.empty()) {
    const auto found = threadRoutes_.find(std::this_thread::get_id());
    route = found != threadRoutes_.end() ? &found->second : nullptr;
  }
  Pools& pools = route != nullptr ? privatePools_.at(*route).pools : pools_;
  const PoolOwner owner{this, id, route != nullptr ? *route : c10::MempoolId_t()};
  return pools.try_emplace({id, small}, owner, small, stats_).first->second;
}

Block* BlockCache::takeAfterGrowing(BlockPool& pool, size_t size) {
  if (tryNewSegment(pool, preferredSegmentSize(size))) {
    return pool.take(size);
  }
  stats_.num_alloc_retries++;
  emptyCache();
  // Blocks that other streams were using have come back, though their segments may not have.
  if (Block* block = pool.take(size)) {
    return block;
  }
  // CUDA stops after the first of these. The others keep a device of a few MiB usable.
  constexpr size_t kPage = 4096;
  for (const size_t attempt :
       {preferredSegmentSize(size), roundUp(size, 16 * kPage), roundUp(size, kPage)}) {
    if (tryNewSegment(pool, attempt)) {
      return pool.take(size);
    }
  }
  throwOutOfMemory(pool, size);
}

bool BlockCache::tryNewSegment(BlockPool& pool, size_t size) {
  const double allowed = fraction * static_cast<double>(capacity_);
  if (static_cast<double>(current(stats_.reserved_bytes) + size) > allowed) {
    return false;
  }
  const DeviceGuard guard(device_);
  void* pointer = nullptr;
  const orError_t result = orMalloc(&pointer, size);
  if (result == orErrorOutOfMemory) {
    return false;
  }
  check(result);
  Block* segment = pool.addSegment(static_cast<char*>(pointer), size);
  stats_.num_device_alloc++;
  segments_.emplace(segment->pointer, segment);
  report(Action::SEGMENT_ALLOC, *segment);
  return true;
}

void BlockCache::throwOutOfMemory(BlockPool& pool, size_t size) {
  using c10::CachingAllocator::format_size;
  stats_.num_ooms++;
  const DeviceGuard guard(device_);
  size_t available = 0;
  size_t capacity = 0;
  check(orMemGetInfo(&available, &capacity));
  report(
      Action::OOM, {.pointer = nullptr, .size = size, .pool = &pool, .requested = size}, available);
  const size_t allocated = current(stats_.allocated_bytes);
  const auto allowed = static_cast<size_t>(fraction * static_cast<double>(capacity));
  C10_THROW_ERROR(
      OutOfMemoryError,
      c10::str(
          deviceAlias(), " out of memory. Tried to allocate ",
          size > (size_t{1} << 60U) ? "more than 1EB memory" : format_size(size),
          notifyAll(&Handler::alias) != nullptr ? ". GPU " : ". Device ", static_cast<int>(device_),
          " has a total capacity of ", format_size(capacity), " of which ", format_size(available),
          " is free", fraction < 1 ? ", and this process is allowed " + format_size(allowed) : "",
          ". Tensors hold ", format_size(allocated), ", and ",
          format_size(current(stats_.reserved_bytes) - allocated),
          " is reserved but unallocated. Release tensors, use a smaller batch, or raise "
          "OPENREG_MEMORY."));
}

void BlockCache::retire(Block* block) {
  if (block->counted) {
    block->pool->subtract(stats_.active, 1);
    block->pool->subtract(stats_.active_bytes, block->size);
    block->pool->subtract(stats_.requested_bytes, block->requested);
    block->counted = false;
    report(Action::FREE_COMPLETED, *block);
  }
  block->pool->put(block);
}

void BlockCache::retireFinished(bool wait) {
  retiring_.remove_if([&](const Retiring& entry) {
    if (wait) {
      std::ranges::for_each(entry.events, &Event::synchronize);
    } else if (!std::ranges::all_of(entry.events, &Event::query)) {
      return false;
    }
    entry.block->retiring = false;
    retire(entry.block);
    return true;
  });
}

} // namespace openreg
