#pragma once

#include <optional>

#include "runtime/Stream.h"

namespace openreg::distributed {

/// A stream for calls that must run one after another.
///
/// A call occupies its stream while it waits for other ranks, so whatever shared that stream could
/// deadlock with it. A lane therefore takes a pool stream that no other lane has, while there is
/// one, from the urgent pool, which programs use less.
class Lane {
 public:
  Lane() = default;
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;
  ~Lane();

  /// Moving to another device keeps the order.
  Stream on(c10::DeviceIndex device);

 private:
  std::optional<Stream> stream_;
};

} // namespace openreg::distributed
