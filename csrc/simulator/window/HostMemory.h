/// Note [The host's memory]
///
/// A device's memory is the host's, taken page by page as it is first touched, and a card may have
/// far more than the host. The operating system would answer that by killing the process. So once
/// the devices have reserved more than the host could easily give, each launch is checked first.
#pragma once

#include <cstddef>

namespace openreg {

/// The devices have reserved another `size` bytes, or given them back if it is negative.
void noteReserved(ptrdiff_t size);

/// Before all of some device memory is written. Throws `OutOfMemoryError` if the host lacks room.
void requireHostMemoryFor(const void* pointer, size_t size);

/// The same for `size` more bytes. Given zero, it checks only that the host is not nearly full.
void requireHostMemory(size_t size);

} // namespace openreg
