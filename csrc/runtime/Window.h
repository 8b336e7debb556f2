/// Note [The window]
///
/// A device pointer faults when host code reads it. A simulated device's kernels are host code, and
/// find the same byte at a second address, in the window. On hardware the two addresses are one.
#pragma once

#include <cstddef>
#include <cstdint>

namespace openreg {
namespace detail {

/// The driver's `kernelOffset`. Written once, by `lazyInit`.
extern ptrdiff_t windowOffset;

template <typename T>
T* shift(T* pointer, ptrdiff_t offset) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the two addresses lie in different mappings.
  return pointer ? reinterpret_cast<T*>(reinterpret_cast<intptr_t>(pointer) + offset) : nullptr;
}

} // namespace detail

/// The address at which a kernel finds this byte. Null stays null.
template <typename T>
T* toWindow(T* devicePointer) {
  return detail::shift(devicePointer, detail::windowOffset);
}

} // namespace openreg
