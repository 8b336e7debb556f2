#pragma once

#include "runtime/Device.h"
#include "runtime/Error.h"

namespace openreg {

/// What the driver knows of an address. Does not initialize.
inline orPointerAttributes attributesOf(const void* pointer) {
  orPointerAttributes attributes{};
  if (isInitialized()) {
    check(orPointerGetAttributes(&attributes, pointer));
  }
  return attributes;
}

} // namespace openreg
