/// The host's handle on the daemon. See Note [The device process].
#pragma once

#include <sys/types.h>

#include <mutex>
#include <string>

#include "simulator/daemon/Message.h"

namespace openreg::daemon {

/// Thread-safe. Requests are served one at a time.
class Process {
 public:
  /// Starts the daemon at the first call, without waiting for it to be ready.
  static Process& get();

  /// Returns the answers, or throws what a command threw. Does not return before the daemon has
  /// finished or died, so the caller may then free the memory that the request named.
  Reader request(const Writer& commands);

  /// Throws a `RuntimeError` if the daemon has died. There is no way back from that.
  void checkAlive();

  pid_t id() const {
    return id_;
  }

 private:
  Process();
  bool isAlive();
  void stop();

  pid_t host_;
  pid_t id_ = 0;
  int socket_ = -1;
  std::mutex channelMutex_;
  std::mutex fateMutex_;
  std::string fate_; ///< Empty while it lives. Afterwards `id_` may be another process's.
};

} // namespace openreg::daemon
