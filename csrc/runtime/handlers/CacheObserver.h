/// Hears of the memory that the caching allocator holds. These calls are rare, so an observer can
/// stay attached without slowing small allocations. See Note [Handlers].
#pragma once

#include <cstddef>

#include "runtime/handlers/HandlerList.h"

namespace openreg {

struct MemoryEvent;

class CacheObserver {
 public:
  virtual ~CacheObserver() = default;

  /// Before the cache is emptied, and before an allocation fails. Returns whether it has made room,
  /// in which case the allocation is tried again.
  virtual bool reclaim() {
    return false;
  }

  /// An allocation is about to fail, since `reclaim` has not helped. Returns the same, or throws.
  virtual bool onOutOfMemory(const MemoryEvent& /*request*/) {
    return false;
  }

  /// A block of a large pool, scratch space included, has been `taken` or given back.
  virtual void onLargeBlock(const char* /*pointer*/, size_t /*size*/, bool /*taken*/) {}

  /// A cache has taken `size` more bytes from the driver, or given them back if it is negative.
  virtual void onReservedChange(ptrdiff_t /*size*/) {}
};

extern constinit HandlerList<CacheObserver> cacheObservers;

} // namespace openreg
