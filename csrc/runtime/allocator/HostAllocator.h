#pragma once

#include <c10/core/Allocator.h>

#include "runtime/Stream.h"

namespace openreg {

/// Pinned host memory, cached by torch's `CachingHostAllocator`.
c10::Allocator& hostAllocator();

/// The deleter of what it allocates.
c10::DeleterFnPtr hostDeleter();

/// Whether `pointer` lies in pinned memory, whoever allocated it. Does not initialize.
bool isPinned(const void* pointer);

/// Keeps the pinned block behind `data` from being reused until the work now in `stream`, and
/// any that follows before the block is freed, is done. Returns false for memory that does not
/// come from `hostAllocator()`, which nothing can keep alive.
bool recordHostUse(const c10::DataPtr& data, const Stream& stream);

} // namespace openreg
