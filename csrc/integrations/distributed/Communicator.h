/// Note [NCCL's stream rules]
///
/// A call is a kernel on one of its group's own streams, which first waits for the caller's current
/// stream. The host does not block. `Work::wait` makes the then current stream wait in turn, and a
/// call that is not asynchronous does that at once.
///
/// A group's collectives share one stream. Its sends to each peer have another, and so have its
/// receives from each, so that a transfer only ever waits for earlier ones of the same direction.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "integrations/distributed/Call.h"
#include "integrations/distributed/CommStream.h"
#include "integrations/distributed/Work.h"

namespace openreg::distributed {

/// Runs the calls of one group. Thread-safe.
class Communicator {
 public:
  /// How long `finish` lets pending calls run. One that the program has waited for may have a slow
  /// peer, while one that it never has is probably a receive that nobody will answer.
  enum class Patience : std::uint8_t { None, ForAwaited, ForAll };

  Communicator(c10::intrusive_ptr<c10d::Backend> gloo, std::string name);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  /// Gives null unless `async`, as NCCL does. `timeout` is for calls that have none.
  c10::intrusive_ptr<c10d::Work> run(std::vector<Call> calls, bool async, Timeout timeout);

  /// Returns when no call is pending. If patience runs out first, the group is aborted.
  void finish(Patience patience);
  /// For every group of the process.
  static void finishAll(Patience patience);

  /// Fails pending and later calls, and the peers' too.
  void abort(const std::string& reason);
  bool hasFailed() const;

  /// Of the latest call, or -1.
  c10::DeviceIndex lastDevice() const;
  uint64_t collectiveCount() const;

 private:
  Launched launchCall(const Call& call, bool awaited, bool strict, Timeout timeout);
  std::vector<std::shared_ptr<Outcome>> pendingCalls() const;
  void waitOrAbort(Patience patience);
  void drain() const;

  const std::shared_ptr<Transport> transport_;
  const std::string name_;

  mutable std::mutex mutex_; ///< Guards all below.
  std::map<std::pair<Route::Kind, int>, CommStream> streams_;
  std::vector<std::shared_ptr<Outcome>> pending_;
  c10::DeviceIndex lastDevice_ = -1;
  uint64_t collectiveCount_ = 0;
};

} // namespace openreg::distributed
