/// Note [Ending a launch early]
///
/// A kernel runs without the GIL, and often on another thread than the one that handles Python's
/// signals. So a handler is put in front of Python's, for SIGINT and for the SIGALRM of a test's
/// timeout, and counts them. A launch that is still running half a second after one is given up.
#pragma once

#include <atomic>
#include <cstdint>
#include <stdexcept>

namespace openreg::machine {

struct Interrupted : std::runtime_error {
  Interrupted()
      : std::runtime_error("A signal has ended a kernel, whose results are incomplete.") {}
};

/// Looks after one launch. Any of its threads may call it.
class Watchdog {
 public:
  Watchdog();

  /// Quick enough for every program. Throws `Interrupted`, or `OutOfMemoryError` if the kernel is
  /// using up the host's memory.
  void check();

 private:
  uint64_t signalsAtStart_;
  std::atomic<int64_t> nextCheck_; ///< In milliseconds, as is the next.
  std::atomic<int64_t> deadline_{0}; ///< Zero until a signal has come.
};

} // namespace openreg::machine
