#include "runtime/allocator/BlockCache.h"

#include <c10/core/AllocatorConfig.h>

#include <algorithm>
#include <bit>
#include <set>

#include "runtime/Profile.h"
#include "runtime/handlers/MemoryObserver.h"

namespace openreg {
namespace {

using Action = MemoryEvent::Action;
using Config = c10::CachingAllocator::AcceleratorAllocatorConfig; // PYTORCH_ALLOC_CONF

constexpr size_t kMiB = size_t{1} << 20U;
constexpr size_t kBlockUnit = 512;
constexpr size_t kSegmentUnit = 2 * kMiB;
constexpr size_t kLargestSharingBlock = 10 * kMiB;
constexpr size_t kLargestRequest = size_t{1} << 60U;

size_t roundUp(size_t size, size_t unit) {
  return (size + unit - 1) / unit * unit;
}

} // namespace

size_t blockSize(size_t size) {
  const size_t divisions = size <= 2 * kBlockUnit ? 0 : Config::roundup_power2_divisions(size);
  return divisions > 1 && size > kBlockUnit * divisions
      ? roundUp(size, std::bit_floor(size) / divisions)
      : roundUp(size, kBlockUnit);
}

size_t preferredSegmentSize(size_t size) {
  return size > kLargestSmallBlock && size < kLargestSharingBlock ? Config::large_segment_size()
                                                                  : roundUp(size, kSegmentUnit);
}

/// torch leaves this key of PYTORCH_ALLOC_CONF to each backend.
double BlockCache::configuredFraction() {
  const c10::CachingAllocator::ConfigTokenizer tokens(Config::last_allocator_settings());
  double configured = 1;
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (tokens[i] == "per_process_memory_fraction" && tokens.checkToken(i + 1, ":")) {
      configured = tokens.toDouble(i + 2);
    }
  }
  TORCH_CHECK_VALUE(
      configured >= 0 && configured <= 1,
      "per_process_memory_fraction must be between 0 and 1, but is ", configured, ".");
  return configured;
}

MemoryEvent BlockCache::describe(Action action, const Block& block) const {
  const bool isSegment = action == Action::SEGMENT_ALLOC || action == Action::SEGMENT_FREE;
  return {
      .action = action,
      .device = device_,
      .pointer = block.pointer,
      .size = block.size,
      .requested = isSegment ? block.size : block.requested,
      .stream = block.pool->owner().stream,
      .pool = block.pool->owner().id,
      .allocated = current(stats_.allocated_bytes),
      .reserved = current(stats_.reserved_bytes)};
}

C10_ALWAYS_INLINE void BlockCache::report(Action action, const Block& block) const {
  if (memoryObservers.any()) {
    memoryObservers.notify(&MemoryObserver::onMemoryEvent, describe(action, block));
  }
}

Block* BlockCache::allocate(size_t size, const Stream& stream) {
  if (size > kLargestRequest) {
    throwOutOfMemory(poolFor(size, stream), size); // Before rounding can overflow.
  }
  if (!retiring_.empty() && routes.empty()) { // As on CUDA, which asks no event in a capture.
    retireFinished(/*wait=*/false);
  }
  const size_t rounded = blockSize(size);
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
    const auto owner = privatePools.find(first->pool->owner().id);
    if (first->free && first->isWholeSegment() &&
        (owner == privatePools.end() || owner->second.users == 0)) {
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
    countReserved(*freed.pool, -static_cast<int64_t>(freed.size));
    report(Action::SEGMENT_FREE, freed);
  }
  std::erase_if(privatePools, [&](const auto& entry) {
    return entry.second.users == 0 && !kept.contains(entry.first);
  });
}

void BlockCache::resetStats(bool peaks) {
  std::vector arrays{
      &stats_.allocation,           &stats_.segment,         &stats_.active,
      &stats_.inactive_split,       &stats_.allocated_bytes, &stats_.reserved_bytes,
      &stats_.inactive_split_bytes, &stats_.active_bytes,    &stats_.requested_bytes};
  for (auto& [id, pool] : privatePools) {
    arrays.push_back(&pool.reserved);
  }
  for (StatArray* array : arrays) {
    for (auto& stat : *array) {
      if (peaks) {
        stat.reset_peak();
      } else {
        stat.reset_accumulated();
      }
    }
  }
  if (!peaks) {
    stats_.num_alloc_retries = stats_.num_ooms = stats_.num_sync_all_streams = 0;
    stats_.num_device_alloc = stats_.num_device_free = 0;
  }
}

void BlockCache::countReserved(const BlockPool& pool, int64_t change) {
  if (const auto owner = privatePools.find(pool.owner().id); owner != privatePools.end()) {
    adjust(owner->second.reserved, pool.kind(), change);
  }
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
  const c10::MempoolId_t* route = routes.contains(id) ? &routes[id] : nullptr;
  if (route == nullptr && !threadRoutes.empty()) {
    const auto found = threadRoutes.find(std::this_thread::get_id());
    route = found != threadRoutes.end() ? &found->second : nullptr;
  }
  Pools& pools = route != nullptr ? privatePools.at(*route).pools : pools_;
  const PoolOwner owner{this, id, route != nullptr ? *route : c10::MempoolId_t()};
  return pools.try_emplace({id, small}, owner, small, stats_).first->second;
}

Block* BlockCache::takeAfterGrowing(BlockPool& pool, size_t size) {
  if (tryNewSegment(pool, preferredSegmentSize(size))) {
    return pool.take(size, /*isNew=*/true);
  }
  stats_.num_alloc_retries++;
  emptyCache();
  // Blocks that other streams were using have come back, though their segments may not have.
  if (Block* block = pool.take(size)) {
    return block;
  }
  constexpr size_t kPage = 4096;
  const size_t preferred = preferredSegmentSize(size);
  for (const size_t attempt : {preferred, roundUp(size, 16 * kPage), roundUp(size, kPage)}) {
    if (tryNewSegment(pool, attempt)) {
      return pool.take(size, /*isNew=*/true);
    }
    if (profile().allocator == AllocatorPolicy::Cuda && preferred < capacity_) {
      break;
    }
  }
  throwOutOfMemory(pool, size);
}

bool BlockCache::tryNewSegment(BlockPool& pool, size_t size) {
  const double allowed = fraction * static_cast<double>(capacity_);
  if (fraction < 1 && static_cast<double>(current(stats_.reserved_bytes) + size) > allowed) {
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
  countReserved(pool, static_cast<int64_t>(size));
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
  MemoryEvent request =
      describe(Action::OOM, {.pointer = nullptr, .size = size, .pool = &pool, .requested = size});
  request.available = available;
  memoryObservers.notify(&MemoryObserver::onMemoryEvent, request);
  const size_t allocated = current(stats_.allocated_bytes);
  const auto allowed = static_cast<size_t>(fraction * static_cast<double>(capacity));
  throw AllocationFailure(
      {__func__, __FILE__, __LINE__},
      c10::str(
          deviceAlias(), " out of memory. Tried to allocate ",
          size > kLargestRequest ? "more than 1EB memory" : format_size(size), ". ",
          profile().deviceNoun, ' ', static_cast<int>(device_), " has a total capacity of ",
          format_size(capacity), " of which ", format_size(available), " is free",
          fraction < 1 ? ", and this process is allowed " + format_size(allowed) : "",
          ". Tensors hold ", format_size(allocated), ", and ",
          format_size(current(stats_.reserved_bytes) - allocated),
          " is reserved but unallocated. Release tensors, use a smaller batch, or raise "
          "OPENREG_MEMORY."),
      request);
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
