/// Note [Idle pages]
///
/// What a GPU's cache keeps costs the host nothing. Ours keeps host memory: a tensor that grows
/// step by step leaves a segment of every size behind. So once the devices hold much more than
/// their tensors ever needed at one time, the pages of free blocks go back to the host. The blocks
/// stay in the cache, and the statistics remain CUDA's.
#pragma once

#include <cstddef>

namespace openreg {

/// Decides when. It is told of the blocks of large pools only, on every device. Not thread-safe.
class PageBudget {
 public:
  /// Returns whether it is time to discard the pages of free blocks. Then call `discarded`.
  bool take(const char* block, size_t size);
  void discarded();

  void put(size_t size) {
    inUse_ -= size;
  }

 private:
  size_t inUse_ = 0;
  size_t peak_ = 0;
  size_t floor_ = 0; ///< What the last discarding could not give back.
};

/// Returns the whole pages among these bytes to the host, now. They read as zeros afterwards.
void discardPages(char* devicePointer, size_t size);

} // namespace openreg
