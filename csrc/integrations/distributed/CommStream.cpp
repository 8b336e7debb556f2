#include "integrations/distributed/CommStream.h"

#include <mutex>
#include <unordered_set>

namespace openreg::distributed {
namespace {

class Leases {
 public:
  Stream take(c10::DeviceIndex device) {
    const std::scoped_lock lock(mutex_);
    const int priority = priorityRange().second;
    Stream stream = poolStream(priority, device);
    // A pool is handed out in turn, so a repeat means that all of it has been seen.
    std::unordered_set<Stream> seen;
    while (taken_.contains(stream) && !seen.contains(stream)) {
      seen.insert(stream);
      stream = poolStream(priority, device);
    }
    return *taken_.insert(stream);
  }

  void giveBack(const Stream& stream) {
    const std::scoped_lock lock(mutex_);
    taken_.erase(taken_.find(stream));
  }

 private:
  std::mutex mutex_;
  std::unordered_multiset<Stream> taken_;
};

Leases& leases() {
  static auto& instance = *new Leases();
  return instance;
}

} // namespace

CommStream::~CommStream() {
  if (stream_) {
    leases().giveBack(*stream_);
  }
}

Stream CommStream::on(c10::DeviceIndex device) {
  if (!stream_ || stream_->deviceIndex() != device) {
    const Stream next = leases().take(device);
    if (stream_) {
      next.wait(*stream_);
      leases().giveBack(*stream_);
    }
    stream_ = next;
  }
  return *stream_;
}

} // namespace openreg::distributed
