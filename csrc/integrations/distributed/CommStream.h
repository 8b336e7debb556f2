#pragma once

#include <optional>

#include "runtime/Stream.h"

namespace openreg::distributed {

/// A stream for calls that must run one after another.
///
/// A call occupies its stream while it waits for other ranks, so whatever shared that stream could
/// deadlock with it. Each therefore takes a pool stream that no other has, while there is
/// one, from the urgent pool, which programs use less.
class CommStream {
 public:
  CommStream() = default;
  CommStream(const CommStream&) = delete;
  CommStream& operator=(const CommStream&) = delete;
  ~CommStream();

  /// Moving to another device keeps the order.
  Stream on(c10::DeviceIndex device);

 private:
  std::optional<Stream> stream_;
};

} // namespace openreg::distributed
