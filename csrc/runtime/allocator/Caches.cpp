#include "runtime/allocator/Caches.h"

#include <c10/util/ScopeExit.h>

#include "runtime/Handler.h"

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
  const int64_t before = cache.stats().num_device_free;
  const auto announce = c10::make_scope_exit([&] {
    if (cache.stats().num_device_free != before) {
      lock.unlock();
      notify(&Observer::onDeviceComplete, device);
    }
  });
  action(cache);
}

void* Caches::allocate(size_t size, const Stream& stream, bool counted) {
  void* pointer = nullptr;
  while (pointer == nullptr) {
    try {
      releasing(stream.deviceIndex(), [&](BlockCache& cache) {
        Block* block = cache.allocate(size, stream);
        live_.emplace(block->pointer, block);
        limitPages(*block); // SIMULATOR ONLY
        if (counted) {
          cache.count(block);
        }
        pointer = block->pointer;
      });
    } catch (const c10::OutOfMemoryError&) {
      if (!reclaim()) {
        throw;
      }
      with(stream.deviceIndex(), [](BlockCache& cache) { cache.stats().num_ooms--; });
    }
  }
  return pointer;
}

void Caches::free(void* pointer) {
  if (isObserved()) {
    announceFree(pointer);
  }
  const std::scoped_lock lock(mutex_);
  const auto found = live_.find(pointer);
  TORCH_INTERNAL_ASSERT(found != live_.end(), "invalid device pointer: ", pointer);
  Block* block = found->second;
  live_.erase(found);
  pages_.put(block->pool->isSmall() ? 0 : block->size); // SIMULATOR ONLY
  block->cache().free(block);
}

void Caches::announceFree(void* pointer) {
  std::unique_lock lock(mutex_);
  Block* block = live_.at(pointer);
  if (block->counted) {
    const std::vector<Stream> recorded = block->cache().recordedStreams(block);
    lock.unlock();
    notify(&Observer::onFree, pointer, c10::ArrayRef(recorded));
  }
}

// SIMULATOR ONLY BEGIN
void Caches::limitPages(const Block& taken) {
  if (!taken.pool->isSmall() && pages_.take(taken.pointer, taken.size)) {
    for (const auto& [device, cache] : caches_) {
      cache.forEachIdleBlock([](const Block& idle) { discardPages(idle.pointer, idle.size); });
    }
    pages_.discarded();
  }
}

c10::DeviceIndex Caches::count(void* pointer) {
  std::unique_lock lock(mutex_);
  Block* block = live_.at(pointer);
  const size_t size = block->requested;
  const c10::DeviceIndex device = block->cache().device();
  if (isObserved()) {
    lock.unlock();
    notify(&Observer::beforeAllocate, size, device);
    notify(&Observer::onAllocate, pointer, size, device);
    lock.lock();
  }
  block->cache().count(block);
  return device;
}
// SIMULATOR ONLY END

void Caches::recordStream(void* pointer, const Stream& stream) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = live_.find(pointer); found != live_.end()) {
    found->second->cache().recordStream(found->second, stream);
  }
}

void Caches::empty() {
  reclaim();
  for (c10::DeviceIndex device = 0; device < deviceCount(); ++device) {
    releasing(device, [](BlockCache& cache) { cache.emptyCache(); });
  }
}

std::vector<SegmentState> Caches::segments() {
  const std::scoped_lock lock(mutex_);
  std::vector<SegmentState> all;
  for (const auto& [device, cache] : caches_) {
    std::ranges::move(cache.segments(), std::back_inserter(all));
  }
  return all;
}

std::optional<Allocation> Caches::find(const void* address) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [pointer, block] : live_) {
    if (address >= pointer && address < block->pointer + block->size) {
      return Allocation{pointer, block->requested};
    }
  }
  return std::nullopt;
}

} // namespace openreg
