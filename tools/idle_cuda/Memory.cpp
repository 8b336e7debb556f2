// Device memory is the host's, and takes no pages until something touches it.
#include <dlfcn.h>
#include <sys/mman.h>

#include <cstring>
#include <map>
#include <mutex>

#include "Idle.h"

namespace idle {
namespace {

/// Larger copies and fills are skipped, so that a large model costs the host nothing.
constexpr size_t kLargestTouched = size_t{1} << 20U;

class Allocations {
 public:
  /// `charged` is what it takes of the card's memory.
  cudaError_t allocate(void** pointer, size_t size, cudaMemoryType type, size_t charged) {
    const std::scoped_lock lock(mutex_);
    *pointer = nullptr;
    if (charged > card().totalGlobalMem - used_[currentDevice()]) {
      return fail(cudaErrorMemoryAllocation);
    }
    // Shared, so that it does not count against a limit on the process's own data.
    constexpr int kFlags = MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE;
    void* const pages = mmap(nullptr, size + 1, PROT_READ | PROT_WRITE, kFlags, -1, 0);
    if (pages == MAP_FAILED) {
      return fail(cudaErrorMemoryAllocation);
    }
    all_[static_cast<char*>(pages)] = {size, type, currentDevice(), charged};
    used_[currentDevice()] += charged;
    *pointer = pages;
    return cudaSuccess;
  }

  cudaError_t free(void* pointer) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = all_.find(static_cast<char*>(pointer)); found != all_.end()) {
      const auto [size, type, device, charged] = found->second;
      munmap(pointer, size + 1);
      used_[device] -= charged;
      all_.erase(found);
    }
    return cudaSuccess;
  }

  cudaMemoryType typeOf(const void* pointer) {
    const std::scoped_lock lock(mutex_);
    const auto* const address = static_cast<const char*>(pointer);
    const auto after = all_.upper_bound(address);
    if (after == all_.begin()) {
      return cudaMemoryTypeUnregistered;
    }
    const auto& [start, allocation] = *std::prev(after);
    return address <= start + allocation.size ? allocation.type : cudaMemoryTypeUnregistered;
  }

  size_t used() {
    const std::scoped_lock lock(mutex_);
    return used_[currentDevice()];
  }

 private:
  struct Allocation {
    size_t size;
    cudaMemoryType type;
    int device;
    size_t charged;
  };

  std::mutex mutex_;
  std::map<const char*, Allocation> all_;
  std::map<int, size_t> used_; ///< By device.
};

Allocations& allocations() {
  static auto& instance = *new Allocations();
  return instance;
}

} // namespace
} // namespace idle

extern "C" {

std::atomic<int64_t> idleDownloads{0};

cudaError_t cudaMalloc(void** pointer, size_t size) {
  return idle::allocations().allocate(pointer, size, cudaMemoryTypeDevice, size);
}

cudaError_t cudaHostAlloc(void** pointer, size_t size, unsigned /*flags*/) {
  return idle::allocations().allocate(pointer, size, cudaMemoryTypeHost, 0);
}

cudaError_t cudaFree(void* pointer) {
  return idle::allocations().free(pointer);
}

cudaError_t cudaFreeHost(void* pointer) {
  return idle::allocations().free(pointer);
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *total = idle::card().totalGlobalMem;
  *free = *total - idle::allocations().used();
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  attributes->type = idle::allocations().typeOf(pointer);
  attributes->device = idle::currentDevice();
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast)
  attributes->devicePointer = attributes->hostPointer = const_cast<void*>(pointer);
  return cudaSuccess;
}

// Expandable segments reserve addresses, and map pages to them. Here the addresses are usable from
// the start, and a page only counts against the card. The driver's errors have the same numbers.

int cuMemAddressReserve(void** pointer, size_t size) {
  return idle::allocations().allocate(pointer, size, cudaMemoryTypeDevice, 0);
}

int cuMemAddressFree(void* pointer) {
  return cudaFree(pointer);
}

int cuMemCreate(void** page, size_t size) {
  const cudaError_t result = idle::allocations().allocate(page, 0, cudaMemoryTypeDevice, size);
  cudaGetLastError(); // The driver leaves none.
  return result;
}

int cuMemRelease(void* page) {
  return cudaFree(page);
}

/// Triton asks it for a pointer's address on the device.
int cuPointerGetAttribute(void** value, int /*attribute*/, void* pointer) {
  *value = pointer;
  return 0;
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind kind) {
  const auto isOnDevice = [](const void* pointer) {
    return idle::allocations().typeOf(pointer) == cudaMemoryTypeDevice;
  };
  if (kind != cudaMemcpyHostToDevice && isOnDevice(from) && !isOnDevice(to)) {
    ++idleDownloads;
  }
  if (size <= idle::kLargestTouched) {
    std::memmove(to, from, size);
  }
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(
    void* to, const void* from, size_t size, cudaMemcpyKind kind, cudaStream_t /*stream*/) {
  return cudaMemcpy(to, from, size, kind);
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t size, cudaStream_t /*stream*/) {
  if (size <= idle::kLargestTouched) {
    std::memset(to, value, size);
  }
  return cudaSuccess;
}

} // extern "C"

#define REPORT_MEMORY_USAGE "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"

/// Stands in for `c10::reportMemoryUsageToProfiler`, which torch's allocator calls for each block.
/// A freed block is cleared, so that what no kernel has written reads as zero on every run.
void reportMemoryUsage(
    void* block,
    int64_t change,
    size_t allocated,
    size_t reserved,
    uint16_t device) __asm__(REPORT_MEMORY_USAGE);

void reportMemoryUsage(
    void* block, int64_t change, size_t allocated, size_t reserved, uint16_t device) {
  static const auto original = reinterpret_cast<decltype(&reportMemoryUsage)>(
      dlsym(dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD), REPORT_MEMORY_USAGE));
  if (change < 0 && idle::allocations().typeOf(block) == cudaMemoryTypeDevice) {
    cudaMemsetAsync(block, 0, -change, nullptr);
  }
  original(block, change, allocated, reserved, device);
}
