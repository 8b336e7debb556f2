#pragma once

#include <c10/core/Allocator.h>

#include "runtime/Stream.h"

namespace openreg {

/// Pinned host memory, cached by torch's `CachingHostAllocator`.
c10::Allocator& hostAllocator();

/// Keeps the pinned block behind `data` from being reused until the work now in `stream`, and
/// any that follows before the block is freed, is done. Returns false for memory that does not
/// come from `hostAllocator()`, which nothing can keep alive.
bool recordHostUse(const c10::DataPtr& data, const Stream& stream);

} // namespace openreg
