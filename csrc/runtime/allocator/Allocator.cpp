#include "runtime/allocator/Allocator.h"

#include "runtime/allocator/Caches.h"
#include "runtime/Launch.h"

namespace openreg {
namespace {

class Allocator final : public c10::DeviceAllocator {
 public:
  // LITERALINCLUDE START: allocate.
  c10::DataPtr allocate(size_t size) override {
    const Stream stream = currentStream();
    void* pointer = nullptr;
    if (size != 0) {
      notify(&Observer::beforeAllocate, size, stream.deviceIndex());
      pointer = caches().allocate(size, stream, /*counted=*/true);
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
    if (isInitialized()) {
      caches().empty();
    }
  }

  void recordStream(const c10::DataPtr& data, c10::Stream stream) override {
    caches().recordStream(data.get(), Stream(stream));
  }

  DeviceStats getDeviceStats(c10::DeviceIndex device) override {
    return caches().with(device, [](BlockCache& cache) { return cache.stats(); });
  }

  void resetAccumulatedStats(c10::DeviceIndex device) override {
    caches().with(device, [](BlockCache& cache) { resetAccumulated(cache.stats()); });
  }

  void resetPeakStats(c10::DeviceIndex device) override {
    caches().with(device, [](BlockCache& cache) { resetPeaks(cache.stats()); });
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

void retainPool(c10::DeviceIndex device, c10::MempoolId_t pool) {
  caches().with(device, [&](BlockCache& cache) { cache.retainPool(pool); });
}

void releasePool(c10::DeviceIndex device, c10::MempoolId_t pool) {
  caches().with(device, [&](BlockCache& cache) { cache.releasePool(pool); });
}

void routeToPool(const Stream& stream, c10::MempoolId_t pool) {
  caches().with(stream.deviceIndex(), [&](BlockCache& cache) { cache.route(stream, pool); });
}

void stopRouting(const Stream& stream) {
  caches().with(stream.deviceIndex(), [&](BlockCache& cache) { cache.unroute(stream); });
}

std::vector<SegmentState> segmentStates() {
  return isInitialized() ? caches().segments() : std::vector<SegmentState>();
}

bool setReclaimer(bool (*reclaim)()) {
  caches().reclaim = reclaim;
  return true;
}

std::optional<Allocation> findAllocation(const void* address) {
  return caches().find(address);
}

// SIMULATOR ONLY BEGIN
void* allocateScratch(size_t size, const Stream& stream) {
  return caches().allocate(size, stream, /*counted=*/false);
}

c10::DataPtr adoptScratch(void* pointer) {
  return {pointer, pointer, freeDeviceMemory, {kOpenReg, caches().count(pointer)}};
}
// SIMULATOR ONLY END

void freeDeviceMemory(void* pointer) noexcept { // NOLINT(*-exception-escape): a bad free is fatal.
  // A forked child shares the parent's memory, and may have inherited the lock held.
  if (pointer != nullptr && !inBadFork()) {
    caches().free(pointer);
  }
}

} // namespace openreg
