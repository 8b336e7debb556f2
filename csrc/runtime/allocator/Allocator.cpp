#include "runtime/allocator/Allocator.h"

#include <c10/core/AllocatorConfig.h>

#include "runtime/Launch.h"
#include "runtime/allocator/Caches.h"
#include "runtime/handlers/MemoryObserver.h"

namespace openreg {
namespace {

class Allocator final : public c10::DeviceAllocator {
 public:
  // LITERALINCLUDE START: allocate.
  c10::DataPtr allocate(size_t size) override {
    const Stream stream = currentStream();
    void* pointer = nullptr;
    if (size != 0) {
      memoryObservers.notify(&MemoryObserver::beforeAllocate, size, stream.deviceIndex());
      pointer = caches().allocate(size, stream, /*counted=*/true);
      memoryObservers.notify(&MemoryObserver::onAllocate, pointer, size, stream.deviceIndex());
    }
    return {pointer, pointer, freeDeviceMemory, stream.device()};
  }
  // LITERALINCLUDE END: allocate.

  c10::DeleterFnPtr raw_deleter() const override {
    return freeDeviceMemory;
  }

  void copy_data(void* dst, const void* src, size_t size) const override {
    submit(
        {.what = {.op = "memcpy", .kind = LaunchKind::Copy},
         .stream = currentStream(),
         .copy = Memcpy{dst, src, size}});
  }

  bool initialized() override {
    return isInitialized();
  }

  void emptyCache(c10::MempoolId_t /*pool*/) override {
    if (isInitialized()) {
      caches().empty();
    }
  }

  void recordStream(const c10::DataPtr& data, c10::Stream stream) override {
    caches().recordStream(data.get(), Stream(stream));
  }

  DeviceStats getDeviceStats(c10::DeviceIndex device) override {
    using Config = c10::CachingAllocator::AcceleratorAllocatorConfig;
    DeviceStats stats = caches().with(device, [](BlockCache& cache) { return cache.stats(); });
    stats.max_split_size = static_cast<int64_t>(Config::max_split_size());
    return stats;
  }

  void resetAccumulatedStats(c10::DeviceIndex device) override {
    caches().with(device, [](BlockCache& cache) { cache.resetStats(/*peaks=*/false); });
  }

  void resetPeakStats(c10::DeviceIndex device) override {
    caches().with(device, [](BlockCache& cache) { cache.resetStats(/*peaks=*/true); });
  }

  std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex device) override {
    const DeviceGuard guard(resolveDevice(device));
    size_t available = 0;
    size_t capacity = 0;
    check(orMemGetInfo(&available, &capacity));
    return {available, capacity};
  }
};

/// Leaked, because storages that point to it may outlive static destructors.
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
  return caches().with(device, [](BlockCache& cache) { return cache.fraction; });
}

void setMemoryFraction(c10::DeviceIndex device, double fraction) {
  TORCH_CHECK_VALUE(
      fraction >= 0 && fraction <= 1, "Invalid fraction value: ", fraction, ". Allowed range: 0~1");
  caches().with(device, [&](BlockCache& cache) { cache.fraction = fraction; });
}

void freeDeviceMemory(void* pointer) noexcept { // NOLINT(*-exception-escape): a bad free is fatal.
  // A forked child shares the parent's memory, and may have inherited the lock held.
  if (pointer != nullptr && !inBadFork()) {
    caches().free(pointer);
  }
}

} // namespace openreg
