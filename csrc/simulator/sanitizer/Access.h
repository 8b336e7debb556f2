#pragma once

#include <c10/core/ScalarType.h>
#include <c10/core/Stream.h>
#include <c10/util/DimVector.h>

#include <memory>
#include <string>

#include "simulator/sanitizer/Clocks.h"
#include "simulator/sanitizer/Region.h"

namespace openreg::sanitizer {

/// A launch, as a report describes it.
struct Work {
  std::string op;
  const std::string& callSite; ///< From `callSite()`, which never frees it.
  c10::Stream stream;
  Tick tick;
  bool isCollective; ///< Also true of a send or a receive.
};

/// One launch's use of one tensor.
struct Access {
  std::shared_ptr<const Work> work;
  Region region;
  bool writes;
  /// Indices pick the elements, so only some unknown part of `region` is touched.
  bool indexed;

  c10::DimVector shape;
  c10::ScalarType dtype;
  c10::Device device;
  /// It writes with atomics, which do not race with each other.
  bool isAtomic = false;
  /// A CUDA kernel was given only a pointer, so `shape` counts the bytes from there on.
  bool isThroughPointer = false;

  /// An indexed access certainly meets only one that covers all that it might touch.
  bool meets(const Access& other) const {
    if (indexed || other.indexed) {
      return (!indexed && region.contains(other.region)) ||
          (!other.indexed && other.region.contains(region));
    }
    return region.overlaps(other.region);
  }
};

/// Most memory is used by one stream, so most such lists have one access.
using Accesses = c10::SmallVector<Access, 1>;

} // namespace openreg::sanitizer
