/// Note [Idle pages]
///
/// What a GPU's cache keeps costs the host nothing. Ours keeps host memory: a tensor that grows
/// step by step leaves a segment of every size behind. So once the devices hold much more than
/// their tensors ever needed at one time, the pages of free blocks go back to the host. The blocks
/// stay in the cache, and the statistics remain CUDA's.
#pragma once

#include <cstddef>

namespace openreg {

/// Of all devices. Only pages that have been touched count.
size_t residentBytes();

/// How much of some device memory has not been touched, in whole pages.
size_t missingBytes(const void* pointer, size_t size);

/// Gives the pages of free blocks back to the host. It spares those that something may still read:
/// the blocks of a stream that has work pending, and those of a private pool.
void discardIdleBlocks();

/// Tells it that a block of a large pool, on any device, has been `taken` or given back.
void limitIdlePages(const char* block, size_t size, bool taken);

} // namespace openreg
