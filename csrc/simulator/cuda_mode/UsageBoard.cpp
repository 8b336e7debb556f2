// Tells other processes how much device memory this one holds, for `nvidia-smi`.
//
// If `_OPENREG_USAGE_BOARD` is set, the process keeps a file in memory by that name, which others
// find in `/proc/*/fd` and which goes when the process does. It holds 64-bit integers: the id of
// the process, and then the bytes in use on each of the machine's devices.
#include <c10/util/env.h>
#include <sys/mman.h>
#include <unistd.h>

#include <mutex>

#include "runtime/Device.h"
#include "runtime/allocator/Allocator.h"
#include "runtime/handlers/CacheObserver.h"
#include "simulator/cuda_mode/Visibility.h"

namespace openreg::cuda_mode {
namespace {

class UsageBoard final : public CacheObserver {
 public:
  void onReservedChange(ptrdiff_t /*size*/) override {
    const std::scoped_lock lock(mutex_);
    if (!isDecided_) {
      isDecided_ = true;
      open();
    }
    try {
      const auto count = static_cast<c10::DeviceIndex>(numbers_.size());
      for (c10::DeviceIndex device = 0; device < count; ++device) {
        const auto [available, capacity] = deviceAllocator().getMemoryInfo(device);
        entries_[1 + numbers_[device]] = static_cast<int64_t>(capacity - available);
      }
    } catch (const c10::Error&) { // NOLINT(*-empty-catch)
      // A device that has failed keeps its last reading.
    }
  }

 private:
  /// Without a board there is no reading, and the program goes on.
  void open() {
    const auto name = c10::utils::get_env("_OPENREG_USAGE_BOARD");
    int count = 0;
    if (!name || orGetDeviceCount(&count) != orSuccess) {
      return;
    }
    const size_t size = (1 + count) * sizeof(int64_t);
    const int file = memfd_create(name->c_str(), MFD_CLOEXEC);
    if (file < 0 || ftruncate(file, static_cast<off_t>(size)) != 0) {
      return;
    }
    void* const memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (memory == MAP_FAILED) {
      return;
    }
    entries_ = static_cast<int64_t*>(memory);
    entries_[0] = getpid();
    numbers_ = visibleDevices(count);
    numbers_.resize(std::min<size_t>(numbers_.size(), deviceCount()));
  }

  std::mutex mutex_;
  bool isDecided_ = false;
  int64_t* entries_ = nullptr;
  std::vector<int> numbers_; ///< The machine's number for each of the program's devices.
};

bool attachUsageBoard() {
  cacheObservers.attach(*new UsageBoard());
  return true;
}

[[maybe_unused]] const bool usageBoardIsAttached = attachUsageBoard();

} // namespace
} // namespace openreg::cuda_mode
