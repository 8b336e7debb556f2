/// Hears of the memory that tensors take and release. See Note [Handlers].
#pragma once

#include "runtime/Stream.h"
#include "runtime/handlers/HandlerList.h"

namespace openreg {

struct MemoryEvent;

class MemoryObserver {
 public:
  virtual ~MemoryObserver() = default;

  /// It alone may throw, to refuse the allocation.
  virtual void beforeAllocate(size_t /*size*/, c10::DeviceIndex /*device*/) {}

  virtual void onAllocate(void* /*pointer*/, size_t /*size*/, c10::DeviceIndex /*device*/) {}

  /// Before device or pinned memory is released. Its reuse will wait for the `recorded` streams.
  virtual void onFree(void* /*pointer*/, c10::ArrayRef<Stream> /*recorded*/) {}

  /// From now on another process may read and write this allocation, unseen.
  virtual void onShare(void* /*pointer*/) {}

  /// Unlike any other handler's call, this is made under a lock: the allocator's. It must use
  /// neither device memory nor Python.
  virtual void onMemoryEvent(const MemoryEvent& /*event*/) {}
};

extern constinit HandlerList<MemoryObserver> memoryObservers;

} // namespace openreg
