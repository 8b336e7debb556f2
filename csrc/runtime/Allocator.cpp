#include "runtime/Allocator.h"

#include <c10/util/ScopeExit.h>

#include <map>
#include <mutex>

#include "runtime/BlockCache.h"
#include "runtime/Launch.h"

namespace openreg {
namespace {

using c10::CachingAllocator::Stat;
using c10::CachingDeviceAllocator::DeviceStats;

bool (*reclaimer)() = [] { return false; };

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
  Allocator() {
    // Evenly spaced addresses rarely collide, and with many small tensors the table's size shows.
    live_.max_load_factor(0.875F);
  }

  // LITERALINCLUDE START: allocate.
  c10::DataPtr allocate(size_t size) override {
    const Stream stream = currentStream();
    void* pointer = nullptr;
    if (size != 0) {
      notify(&Observer::beforeAllocate, size, stream.deviceIndex());
      pointer = take(size, stream, /*counted=*/true);
      notify(&Observer::onAllocate, pointer, size, stream.deviceIndex());
    }
    return {pointer, pointer, freeDeviceMemory, stream.device()};
  }
  // LITERALINCLUDE END: allocate.

  c10::DeleterFnPtr raw_deleter() const override {
    return freeDeviceMemory;
  }

  void copy_data(void* dst, const void* src, size_t size) const override {
    const Stream stream = currentStream();
    if (isCapturing(stream)) {
      launch({.op = "memcpy", .kind = LaunchKind::Copy}, stream, [=] {
        check(orMemcpy(dst, src, size));
      });
      return;
    }
    if (!HostWork::isRunning()) {
      notify(&Observer::onMove, dst, src, size, stream);
    }
    check(orMemcpyAsync(dst, src, size, stream.handle()));
  }

  bool initialized() override {
    return isInitialized();
  }

  void emptyCache(c10::MempoolId_t /*pool*/) override {
    if (!isInitialized()) {
      return;
    }
    reclaimer();
    for (c10::DeviceIndex device = 0; device < deviceCount(); ++device) {
      releasing(device, [](BlockCache& cache) { cache.emptyCache(); });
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
    void* pointer = nullptr;
    while (pointer == nullptr) {
      try {
        releasing(stream.deviceIndex(), [&](BlockCache& cache) {
          Block* block = cache.allocate(size, stream);
          live_.emplace(block->pointer, block);
          if (counted) {
            cache.count(block);
          }
          pointer = block->pointer;
        });
      } catch (const c10::OutOfMemoryError&) {
        if (!reclaimer()) {
          throw;
        }
        withCache(stream.deviceIndex(), [](BlockCache& cache) { cache.stats().num_ooms--; });
      }
    }
    return pointer;
  }

  std::vector<SegmentState> segments() {
    const std::scoped_lock lock(mutex_);
    std::vector<SegmentState> all;
    for (const auto& [device, cache] : caches_) {
      std::ranges::move(cache.segments(), std::back_inserter(all));
    }
    return all;
  }

  c10::DataPtr adopt(void* pointer) {
    std::unique_lock lock(mutex_);
    Block* block = live_.at(pointer);
    const size_t size = block->requested;
    const c10::DeviceIndex device = block->pool->cache->device();
    if (isObserved()) {
      lock.unlock();
      notify(&Observer::beforeAllocate, size, device);
      notify(&Observer::onAllocate, pointer, size, device);
      lock.lock();
    }
    block->pool->cache->count(block);
    return {pointer, pointer, freeDeviceMemory, {kOpenReg, device}};
  }

  std::optional<Allocation> find(const void* address) {
    const std::scoped_lock lock(mutex_);
    for (const auto& [pointer, block] : live_) {
      if (address >= pointer && address < block->pointer + block->size) {
        return Allocation{pointer, block->requested};
      }
    }
    return std::nullopt;
  }

  void release(void* pointer) {
    if (isObserved()) {
      announceFree(pointer);
    }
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

  /// Runs an action that may return segments to the driver, which waits for the device first.
  template <typename Action>
  void releasing(c10::DeviceIndex device, Action action) {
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

  void announceFree(void* pointer) {
    std::unique_lock lock(mutex_);
    Block* block = live_.at(pointer);
    if (block->counted) {
      const std::vector<Stream> recorded = block->pool->cache->recordedStreams(block);
      lock.unlock();
      notify(&Observer::onFree, pointer, c10::ArrayRef(recorded));
    }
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

void retainPool(c10::DeviceIndex device, c10::MempoolId_t pool) {
  instance().withCache(device, [&](BlockCache& cache) { cache.retainPool(pool); });
}

void releasePool(c10::DeviceIndex device, c10::MempoolId_t pool) {
  instance().withCache(device, [&](BlockCache& cache) { cache.releasePool(pool); });
}

void routeToPool(const Stream& stream, c10::MempoolId_t pool) {
  instance().withCache(stream.deviceIndex(), [&](BlockCache& cache) { cache.route(stream, pool); });
}

void stopRouting(const Stream& stream) {
  instance().withCache(stream.deviceIndex(), [&](BlockCache& cache) { cache.unroute(stream); });
}

std::vector<SegmentState> segmentStates() {
  return isInitialized() ? instance().segments() : std::vector<SegmentState>();
}

bool setReclaimer(bool (*reclaim)()) {
  reclaimer = reclaim;
  return true;
}

std::optional<Allocation> findAllocation(const void* address) {
  return instance().find(address);
}

// SIMULATOR ONLY BEGIN
void* allocateScratch(size_t size, const Stream& stream) {
  return instance().take(size, stream, /*counted=*/false);
}

c10::DataPtr adoptScratch(void* pointer) {
  return instance().adopt(pointer);
}
// SIMULATOR ONLY END

void freeDeviceMemory(void* pointer) noexcept { // NOLINT(*-exception-escape): a bad free is fatal.
  // A forked child shares the parent's memory, and may have inherited the lock held.
  if (pointer != nullptr && !inBadFork()) {
    instance().release(pointer);
  }
}

} // namespace openreg
