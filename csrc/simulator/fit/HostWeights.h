/// Note [Weights on the host]
///
/// A model passes through the host as it is loaded, converted, offloaded and saved. In a dry run
/// its weights are zeros there, in pages that were never written, which take no memory.
#pragma once

#include <cstddef>

namespace openreg::fit {

/// Makes host memory read as zeros. Its whole pages are given back, unless they are shared.
void zeroWithoutMemory(void* pointer, size_t size);

/// Does not make the pages that it reads take memory, unless they are shared or a file's.
bool isAllZeros(const void* pointer, size_t size);

/// From now on, a large copy or `cat` of CPU tensors writes nothing if its sources are zeros, or
/// are floating-point numbers in a checkpoint that is mapped from a file.
void skipCopiesOfWeights();

} // namespace openreg::fit
