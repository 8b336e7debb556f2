#include "runtime/allocator/Caches.h"

#include <c10/util/ScopeExit.h>

#include "runtime/handlers/CacheObserver.h"
#include "runtime/handlers/MemoryObserver.h"
#include "runtime/handlers/StreamObserver.h"

namespace openreg {

Caches::Caches() {
  // Evenly spaced addresses rarely collide, and with many small tensors the table's size shows.
  live_.max_load_factor(0.875F);
}

BlockCache& Caches::cacheOf(c10::DeviceIndex device) {
  return caches_.try_emplace(device, device).first->second;
}

/// Runs an action that may return segments to the driver, which waits for the device first.
template <typename Action>
void Caches::releasing(c10::DeviceIndex device, Action action) {
  std::unique_lock lock(mutex_);
  BlockCache& cache = cacheOf(device);
  const int64_t freesBefore = cache.stats().num_device_free;
  const size_t reservedBefore = current(cache.stats().reserved_bytes);
  const auto announce = c10::make_scope_exit([&] {
    const bool hasFreed = cache.stats().num_device_free != freesBefore;
    const size_t reserved = current(cache.stats().reserved_bytes);
    lock.unlock();
    if (hasFreed) {
      streamObservers.notify(&StreamObserver::onDeviceComplete, device);
    }
    if (reserved != reservedBefore) {
      cacheObservers.notify(
          &CacheObserver::onReservedChange, static_cast<ptrdiff_t>(reserved - reservedBefore));
    }
  });
  action(cache);
}

void* Caches::allocate(size_t size, const Stream& stream, bool counted) {
  Block* block = nullptr;
  while (block == nullptr) {
    try {
      releasing(stream.deviceIndex(), [&](BlockCache& cache) {
        block = cache.allocate(size, stream);
        live_.emplace(block->pointer, block);
        if (counted) {
          cache.count(block);
        }
      });
    } catch (const AllocationFailure& failure) {
      if (!cacheObservers.ask(&CacheObserver::reclaim) &&
          !cacheObservers.ask(&CacheObserver::onOutOfMemory, failure.request)) {
        throw;
      }
      with(stream.deviceIndex(), [](BlockCache& cache) { cache.stats().num_ooms--; });
    }
  }
  return handOut(block);
}

void* Caches::handOut(Block* block) {
  if (!block->pool->isSmall()) {
    cacheObservers.notify(
        &CacheObserver::onLargeBlock, block->pointer, block->size, /*taken=*/true);
  }
  return block->pointer;
}

void Caches::free(void* pointer) {
  if (memoryObservers.any()) {
    announceFree(pointer);
  }
  std::unique_lock lock(mutex_);
  const auto found = live_.find(pointer);
  TORCH_INTERNAL_ASSERT(found != live_.end(), "invalid device pointer: ", pointer);
  Block* block = found->second;
  live_.erase(found);
  const size_t largeSize = block->pool->isSmall() ? 0 : block->size;
  block->cache().free(block);
  lock.unlock();
  if (largeSize != 0) {
    cacheObservers.notify(
        &CacheObserver::onLargeBlock, static_cast<char*>(pointer), largeSize, /*taken=*/false);
  }
}

void Caches::announceFree(void* pointer) {
  std::unique_lock lock(mutex_);
  Block* block = live_.at(pointer);
  if (block->counted) {
    const std::vector<Stream> recorded = block->cache().recordedStreams(block);
    lock.unlock();
    memoryObservers.notify(&MemoryObserver::onFree, pointer, c10::ArrayRef(recorded));
  }
}

c10::DeviceIndex Caches::count(void* pointer) {
  std::unique_lock lock(mutex_);
  Block* block = live_.at(pointer);
  const size_t size = block->requested;
  const c10::DeviceIndex device = block->cache().device();
  if (memoryObservers.any()) {
    lock.unlock();
    memoryObservers.notify(&MemoryObserver::beforeAllocate, size, device);
    memoryObservers.notify(&MemoryObserver::onAllocate, pointer, size, device);
    lock.lock();
  }
  block->cache().count(block);
  return device;
}

void* Caches::adopt(Block* block) {
  std::unique_lock lock(mutex_);
  live_.emplace(block->pointer, block);
  lock.unlock();
  return handOut(block);
}

void Caches::recordStream(void* pointer, const Stream& stream) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = live_.find(pointer); found != live_.end()) {
    found->second->cache().recordStream(found->second, stream);
  }
}

void Caches::empty() {
  cacheObservers.ask(&CacheObserver::reclaim);
  for (c10::DeviceIndex device = 0; device < deviceCount(); ++device) {
    releasing(device, [](BlockCache& cache) { cache.emptyCache(); });
  }
}

void Caches::forEachBlock(c10::function_ref<void(const Block&)> visit) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [device, cache] : caches_) {
    cache.forEachBlock(visit);
  }
}

Caches& caches() {
  static auto& instance = *new Caches();
  return instance;
}

} // namespace openreg
