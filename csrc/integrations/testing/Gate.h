#pragma once

#include <memory>

#include "runtime/Stream.h"

namespace openreg::testing {

/// A kernel that blocks its stream until the host opens it, so that a test can force an
/// interleaving instead of sleeping.
class Gate {
 public:
  explicit Gate(const Stream& stream);
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate();

  /// Callable from any thread, any number of times. Does not wait for the stream.
  void open();

 private:
  struct State;
  std::shared_ptr<State> state_; ///< Shared with the kernel, which may outlive the gate.
};

} // namespace openreg::testing
