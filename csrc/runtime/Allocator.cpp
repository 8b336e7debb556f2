#include "runtime/Allocator.h"

#include <map>
#include <mutex>

#include "runtime/BlockCache.h"

namespace openreg {
namespace {

using c10::CachingAllocator::Stat;
using c10::CachingDeviceAllocator::DeviceStats;

void forEachStat(DeviceStats& stats, void (Stat::*action)()) {
  for (auto* array :
       {&stats.allocation, &stats.segment, &stats.active, &stats.inactive_split,
        &stats.allocated_bytes, &stats.reserved_bytes, &stats.active_bytes,
        &stats.inactive_split_bytes, &stats.requested_bytes}) {
    for (Stat& stat : *array) {
      (stat.*action)();
    }
  }
}

/// One lock serves all devices, since a deleter is given the pointer and nothing else.
class Allocator final : public c10::DeviceAllocator {
 public:
  c10::DataPtr allocate(size_t size) override {
    const Stream stream = currentStream();
    void* pointer = size == 0 ? nullptr : take(size, stream, /*counted=*/true);
    return {pointer, pointer, freeDeviceMemory, stream.device()};
  }

  c10::DeleterFnPtr raw_deleter() const override {
    return freeDeviceMemory;
  }

  void copy_data(void* dst, const void* src, size_t size) const override {
    check(orMemcpyAsync(dst, src, size, currentStream().handle()));
  }

  bool initialized() override {
    return isInitialized();
  }

  void emptyCache(c10::MempoolId_t /*pool*/) override {
    if (!isInitialized()) {
      return;
    }
    const std::scoped_lock lock(mutex_);
    for (auto& [device, cache] : caches_) {
      cache.emptyCache();
    }
  }

  /// Memory from elsewhere, such as `from_blob`, is its owner's to keep alive.
  void recordStream(const c10::DataPtr& data, c10::Stream stream) override {
    const Stream user(stream);
    const std::scoped_lock lock(mutex_);
    if (const auto found = live_.find(data.get()); found != live_.end()) {
      found->second->pool->cache->recordStream(found->second, user);
    }
  }

  DeviceStats getDeviceStats(c10::DeviceIndex device) override {
    return withCache(device, [](BlockCache& cache) { return cache.stats(); });
  }

  void resetAccumulatedStats(c10::DeviceIndex device) override {
    withCache(device, [](BlockCache& cache) {
      DeviceStats& stats = cache.stats();
      forEachStat(stats, &Stat::reset_accumulated);
      stats.num_alloc_retries = stats.num_ooms = stats.num_sync_all_streams = 0;
      stats.num_device_alloc = stats.num_device_free = 0;
    });
  }

  void resetPeakStats(c10::DeviceIndex device) override {
    withCache(device, [](BlockCache& cache) { forEachStat(cache.stats(), &Stat::reset_peak); });
  }

  std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex device) override {
    const DeviceGuard guard(resolveDevice(device));
    size_t available = 0;
    size_t capacity = 0;
    check(orMemGetInfo(&available, &capacity));
    return {available, capacity};
  }

  template <typename Action>
  std::invoke_result_t<Action, BlockCache&> withCache(c10::DeviceIndex device, Action action) {
    device = resolveDevice(device);
    const std::scoped_lock lock(mutex_);
    return action(cacheOf(device));
  }

  void* take(size_t size, const Stream& stream, bool counted) {
    const std::scoped_lock lock(mutex_);
    BlockCache& cache = cacheOf(stream.deviceIndex());
    Block* block = cache.allocate(size, stream);
    live_.emplace(block->pointer, block);
    if (counted) {
      count(block);
    }
    return block->pointer;
  }

  c10::DataPtr adopt(void* pointer) {
    const std::scoped_lock lock(mutex_);
    Block* block = live_.at(pointer);
    count(block);
    return {pointer, pointer, freeDeviceMemory, {kOpenReg, block->pool->cache->device()}};
  }

  void release(void* pointer) {
    const std::scoped_lock lock(mutex_);
    const auto found = live_.find(pointer);
    TORCH_INTERNAL_ASSERT(found != live_.end(), "invalid device pointer: ", pointer);
    Block* block = found->second;
    live_.erase(found);
    block->pool->cache->free(block);
  }

 private:
  BlockCache& cacheOf(c10::DeviceIndex device) {
    return caches_.try_emplace(device, device).first->second;
  }

  static void count(Block* block) {
    block->pool->cache->count(block);
  }

  std::mutex mutex_;
  std::map<c10::DeviceIndex, BlockCache> caches_;
  ska::flat_hash_map<void*, Block*> live_;
};

/// Leaked, because tensors may be freed after static destructors have run.
Allocator& instance() {
  static auto& allocator = *new Allocator();
  return allocator;
}

REGISTER_ALLOCATOR(kOpenReg, &instance())

} // namespace

c10::DeviceAllocator& deviceAllocator() {
  return instance();
}

void resizeStorage(const c10::Storage& storage, size_t size) {
  TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
  const DeviceGuard guard(storage.device().index());
  c10::DataPtr data = instance().allocate(size);
  if (const size_t kept = std::min(size, storage.nbytes()); kept > 0 && storage.data() != nullptr) {
    instance().copy_data(data.get(), storage.data(), kept);
    // The copy may be on another stream than the one that owns the old block.
    instance().recordStream(storage.data_ptr(), currentStream());
  }
  storage.set_data_ptr_noswap(std::move(data));
  storage.set_nbytes(size);
}

double memoryFraction(c10::DeviceIndex device) {
  return instance().withCache(device, [](BlockCache& cache) { return cache.fraction; });
}

void setMemoryFraction(c10::DeviceIndex device, double fraction) {
  TORCH_CHECK_VALUE(
      fraction >= 0 && fraction <= 1, "Invalid fraction value: ", fraction, ". Allowed range: 0~1");
  instance().withCache(device, [&](BlockCache& cache) { cache.fraction = fraction; });
}

void* allocateScratch(size_t size, const Stream& stream) {
  return instance().take(size, stream, /*counted=*/false);
}

c10::DataPtr adoptScratch(void* pointer) {
  return instance().adopt(pointer);
}

void freeDeviceMemory(void* pointer) noexcept {
  // A forked child shares the parent's memory, and may have inherited the lock held.
  if (pointer != nullptr && !inBadFork()) {
    instance().release(pointer);
  }
}

} // namespace openreg
