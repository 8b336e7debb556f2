#pragma once

#include <vector>

#include "simulator/sanitizer/Access.h"

namespace openreg::sanitizer {

/// Adds `access` to `latest`, which has one for each stream, unless a later one is there.
void keepLatest(std::vector<Access>& latest, const Access& access);

/// The accesses to one allocation that later ones may race with.
class History {
 public:
  /// An earlier access that conflicts with `access` and is not covered by `clock`, or null.
  const Access* findRace(const Access& access, const Clock& clock) const;

  /// Also forgets what `host` covers, since everything from now on follows that.
  void add(Access access, const Clock& host);

  /// The latest access of each stream, which implies its earlier ones.
  std::vector<Access> latest() const;

 private:
  /// The reads or the writes of one stream, oldest first.
  struct Timeline {
    size_t stream;
    bool writes;
    std::vector<Access> accesses;
  };
  std::vector<Timeline> timelines_;
};

} // namespace openreg::sanitizer
