#include "integrations/sharing/Sharing.h"

#include <c10/util/error.h>
#include <fcntl.h>
#include <unistd.h>

#include <list>
#include <mutex>

#include "runtime/Event.h"
#include "runtime/Launch.h"
#include "runtime/allocator/Allocator.h"
#include "runtime/handlers/CacheObserver.h"
#include "runtime/handlers/CaptureHandler.h"
#include "runtime/handlers/MemoryObserver.h"

namespace openreg::sharing {
namespace {

/// The context of an owner's storage, around the one that it had.
struct Lent {
  c10::DataPtr original;
  size_t size;

  bool isLeased() const {
    return orIpcQuery(original.get(), size) == orErrorNotReady;
  }
};

/// The context of a borrower's storage. The lease is kept so that it can be passed on.
struct Borrowed {
  void* pointer;
  orIpcMemHandle lease;
};

struct SetAside {
  std::mutex mutex; ///< Also guards the change of a storage's context.
  std::list<std::unique_ptr<Lent>> blocks;
};

SetAside& setAside() {
  static auto& instance = *new SetAside();
  return instance;
}

void releaseLent(void* context) {
  std::unique_ptr<Lent> lent(static_cast<Lent*>(context));
  if (lent->isLeased()) {
    const std::scoped_lock lock(setAside().mutex);
    setAside().blocks.push_back(std::move(lent));
  }
}

/// As on CUDA, this waits for the work that may still use the memory.
void releaseBorrowed(void* context) {
  const std::unique_ptr<Borrowed> borrowed(static_cast<Borrowed*>(context));
  memoryObservers.notify(&MemoryObserver::onFree, borrowed->pointer, c10::ArrayRef<Stream>());
  checkOrWarn(orIpcCloseMemHandle(borrowed->pointer));
  close(borrowed->lease.file);
}

orIpcMemHandle duplicate(orIpcMemHandle handle) {
  handle.file = fcntl(handle.file, F_DUPFD_CLOEXEC, 0);
  TORCH_CHECK(
      handle.file >= 0, "Cannot share openreg memory: ", c10::utils::str_error(errno),
      ". Each shared storage takes a file descriptor; `ulimit -n` sets how many there are.");
  return handle;
}

struct Collector final : CacheObserver {
  bool reclaim() override {
    return collect();
  }
};

[[maybe_unused]] const bool collectsUnderPressure = cacheObservers.attach(*new Collector());

} // namespace

orIpcMemHandle lend(const c10::Storage& storage) {
  const Stream stream = currentStream(storage.device().index());
  captureHandlers.notify(&CaptureHandler::beforeHostCall, "Sharing a tensor", stream);
  void* const pointer = storage.mutable_data(); // A copy-on-write storage makes its copy now.
  Event(stream).synchronize();
  collect();
  memoryObservers.notify(&MemoryObserver::onShare, pointer);

  const std::scoped_lock lock(setAside().mutex);
  if (const auto* borrowed = storage.data_ptr().cast_context<Borrowed>(releaseBorrowed)) {
    return duplicate(borrowed->lease);
  }
  if (storage.data_ptr().get_deleter() != releaseLent) {
    auto* lent = new Lent{{}, storage.nbytes()};
    lent->original = storage.set_data_ptr({pointer, lent, releaseLent, storage.device()});
  }
  orIpcMemHandle handle{};
  check(orIpcGetMemHandle(&handle, pointer, storage.nbytes()));
  return handle;
}

c10::Storage borrow(orIpcMemHandle handle, c10::DeviceIndex device) {
  const DeviceGuard guard(resolveDevice(device));
  const orIpcMemHandle lease = duplicate(handle);
  void* pointer = nullptr;
  if (const orError_t result = orIpcOpenMemHandle(&pointer, lease); result != orSuccess) {
    close(lease.file);
    throwDriverError(result);
  }
  c10::DataPtr data(pointer, new Borrowed{pointer, lease}, releaseBorrowed, {kOpenReg, device});
  return {c10::Storage::use_byte_size_t(), lease.size, std::move(data), &deviceAllocator()};
}

bool collect() {
  if (!isInitialized()) {
    return false;
  }
  std::list<std::unique_ptr<Lent>> ended; // Freed after the lock is released.
  const std::scoped_lock lock(setAside().mutex);
  auto& blocks = setAside().blocks;
  for (auto next = blocks.begin(); next != blocks.end();) {
    const auto block = next++;
    if (!(*block)->isLeased()) {
      ended.splice(ended.end(), blocks, block);
    }
  }
  return !ended.empty();
}

} // namespace openreg::sharing
