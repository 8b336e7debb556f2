/// The simulated driver's second mapping of device memory. See Note [The window].
#pragma once

#include <openreg.h>

#include "runtime/Window.h"

namespace openreg {

/// Written once, as the driver starts.
inline orWindow window{};

template <typename T>
T* fromWindow(T* windowPointer) {
  return detail::shift(windowPointer, -window.offset);
}

inline bool inWindow(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer) - reinterpret_cast<uintptr_t>(window.base) <
      window.size;
}

} // namespace openreg
