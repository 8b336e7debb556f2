/// The block caches of all devices, as threads share them.
#pragma once

#include <c10/util/flat_hash_map.h>

#include <map>
#include <mutex>

#include "runtime/allocator/Allocator.h"
#include "runtime/allocator/BlockCache.h"

namespace openreg {

/// Knows each live block by its pointer, and tells handlers what happens with no lock held.
/// One lock serves all devices, since a deleter is given the pointer and nothing else.
class Caches {
 public:
  Caches();

  /// `size` is not zero. Only `counted` memory is in the statistics.
  void* allocate(size_t size, const Stream& stream, bool counted);
  void free(void* pointer);

  /// Counts a live allocation that was not, and returns its device.
  c10::DeviceIndex count(void* pointer);

  /// Makes live a block that the caller has cut out of its pool. It is not counted.
  void* adopt(Block* block);

  /// Ignores memory from elsewhere, such as `from_blob`, which is its owner's to keep alive.
  void recordStream(void* pointer, const Stream& stream);

  void empty();
  /// Under the lock, device by device.
  void forEachBlock(c10::function_ref<void(const Block&)> visit);

  /// Returns `action(cache)`, called under the lock.
  template <typename Action>
  std::invoke_result_t<Action, BlockCache&> with(c10::DeviceIndex device, Action action) {
    device = resolveDevice(device);
    const std::scoped_lock lock(mutex_);
    return action(cacheOf(device));
  }

 private:
  BlockCache& cacheOf(c10::DeviceIndex device);
  template <typename Action>
  void releasing(c10::DeviceIndex device, Action action);
  static void* handOut(Block* block);
  void announceFree(void* pointer);

  std::mutex mutex_;
  std::map<c10::DeviceIndex, BlockCache> caches_;
  ska::flat_hash_map<void*, Block*> live_;
};

/// Leaked, because tensors may be freed after static destructors have run.
Caches& caches();

} // namespace openreg
