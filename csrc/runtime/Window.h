/// Note [The window]
///
/// A device pointer faults when host code reads it. Kernels find the same byte at a second
/// address, in the window. Only a simulator has one. A driver without one reports an offset of
/// zero, so `toWindow` gives its kernels the device pointer as it is.
#pragma once

#include <openreg.h>

#include <cstdint>

namespace openreg {
namespace detail {

/// Written once, by `lazyInit`.
inline orWindow window{};

template <typename T>
T* shift(T* pointer, ptrdiff_t offset) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the two addresses lie in different mappings.
  return pointer ? reinterpret_cast<T*>(reinterpret_cast<intptr_t>(pointer) + offset) : nullptr;
}

} // namespace detail

/// Null stays null.
template <typename T>
T* toWindow(T* devicePointer) {
  return detail::shift(devicePointer, detail::window.offset);
}

template <typename T>
T* fromWindow(T* windowPointer) {
  return detail::shift(windowPointer, -detail::window.offset);
}

inline bool inWindow(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer) - reinterpret_cast<uintptr_t>(detail::window.base) <
      detail::window.size;
}

} // namespace openreg
