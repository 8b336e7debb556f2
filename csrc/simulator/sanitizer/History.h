#pragma once

#include "simulator/sanitizer/Access.h"

namespace openreg::sanitizer {

/// Adds `access` to `latest`, which has one for each stream, unless a later one is there.
void keepLatest(Accesses& latest, const Access& access);

/// The accesses to one allocation that later ones may race with.
class History {
 public:
  /// An earlier access that conflicts with `access` and is not covered by `clock`, or null.
  const Access* findRace(const Access& access, const Clock& clock) const;

  /// Also forgets what `host` covers, since everything from now on follows that.
  void add(const Access& access, const Clock& host);

  /// The latest access of each stream, which implies its earlier ones.
  Accesses latest() const;

 private:
  /// The reads, the writes or the atomics of one stream, oldest first.
  struct Timeline {
    explicit Timeline(const Access& first)
        : stream(first.work->tick.stream),
          writes(first.writes),
          isAtomic(first.isAtomic),
          accesses{first} {}

    size_t stream;
    bool writes;
    bool isAtomic;
    Accesses accesses;
  };
  c10::SmallVector<Timeline, 2> timelines_;
};

} // namespace openreg::sanitizer
