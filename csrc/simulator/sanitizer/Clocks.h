/// Note [Happens-before]
///
/// Each stream numbers its launches. A vector clock holds, for every stream, the latest launch
/// known to be complete before some point. Waits and host syncs merge clocks, and nothing else
/// does, so a verdict never depends on timing.
///
/// The host has one clock for all its threads. They order one another with locks and queues that
/// cannot be seen from here, and assuming that they do raises no false alarm.
#pragma once

#include <c10/util/SmallVector.h>

#include <algorithm>
#include <cstdint>
#include <deque>
#include <optional>
#include <unordered_map>

#include "runtime/Stream.h"

namespace openreg::sanitizer {

/// One launch.
struct Tick {
  size_t stream;
  uint64_t number;
};

class Clock {
 public:
  bool covers(Tick tick) const {
    return tick.stream < latest_.size() && tick.number <= latest_[tick.stream];
  }

  void merge(const Clock& other) {
    latest_.resize(std::max(latest_.size(), other.latest_.size()));
    for (size_t stream = 0; stream < other.latest_.size(); ++stream) {
      latest_[stream] = std::max(latest_[stream], other.latest_[stream]);
    }
  }

  Tick advance(size_t stream) {
    latest_.resize(std::max(latest_.size(), stream + 1));
    return {stream, ++latest_[stream]};
  }

 private:
  c10::SmallVector<uint64_t, 4> latest_;
};

class Clocks {
 public:
  /// What is complete before the next work on `stream` starts, which includes what the host knows.
  Clock& of(const Stream& stream) {
    Clock& clock = streams_[indexOf(stream)];
    clock.merge(host);
    return clock;
  }

  Tick launchOn(const Stream& stream) {
    Clock& clock = of(stream);
    return clock.advance(indexOf(stream));
  }

  void completeDevice(c10::DeviceIndex device) {
    for (const auto& [stream, index] : indices_) {
      if (stream.deviceIndex() == device) {
        host.merge(streams_[index]);
      }
    }
  }

  Clock host;
  std::unordered_map<orEvent_t, Clock> events;

 private:
  size_t indexOf(const Stream& stream) {
    if (!latest_ || latest_->first != stream) {
      const auto [entry, isNew] = indices_.try_emplace(stream, streams_.size());
      if (isNew) {
        streams_.emplace_back();
      }
      latest_.emplace(*entry);
    }
    return latest_->second;
  }

  std::unordered_map<Stream, size_t> indices_;
  std::optional<std::pair<Stream, size_t>> latest_; ///< The entry that was last looked up.
  std::deque<Clock> streams_;
};

} // namespace openreg::sanitizer
