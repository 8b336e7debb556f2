/// Note [How a failed collective is reported]
///
/// The host has usually moved on by the time a call fails, so the failure travels like a kernel's:
/// it is raised by the next synchronization of each stream that waited for the call. If none has,
/// it goes to the stream from which the call was made. A host that waits itself gets it directly.
#pragma once

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "runtime/Stream.h"

namespace openreg::distributed {

/// How a launched call ended. Shared by its kernel and whoever waits for it.
class Outcome : public std::enable_shared_from_this<Outcome> {
 public:
  using Deadline = std::chrono::steady_clock::time_point;

  Outcome(const Stream& origin, bool awaited) : origin_(origin), awaited_(awaited) {}

  /// The last thing that the call's kernel does.
  void finish(std::optional<std::string> error);

  /// Promises that the caller will report a failure.
  void markAwaited();
  bool isAwaited() const;

  /// Has `stream` fail, when it gets that far, if the call has by then.
  void reportOn(const Stream& stream);

  /// Blocks the host, unknown to handlers. Returns whether the call has ended.
  bool waitUntil(Deadline deadline) const;
  void wait() const;

  bool isFinished() const;
  std::optional<std::string> error() const;

 private:
  const Stream origin_;
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  bool awaited_;
  bool finished_ = false;
  bool reportedOnOrigin_ = false;
  std::optional<std::string> error_;
};

} // namespace openreg::distributed
