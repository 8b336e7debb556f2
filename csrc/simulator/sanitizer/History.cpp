#include "simulator/sanitizer/History.h"

#include <algorithm>

namespace openreg::sanitizer {
namespace {

/// A program may touch ever new slices without a sync. Forgetting the oldest keeps memory flat,
/// and can only hide a race.
constexpr size_t kLongestLane = 1024;
constexpr size_t kRecent = 8;

} // namespace

void keepLatest(Accesses& latest, const Access& access) {
  const Tick tick = access.work->tick;
  auto* const same = std::ranges::find(
      latest, tick.stream, [](const Access& each) { return each.work->tick.stream; });
  if (same == latest.end()) {
    latest.push_back(access);
  } else if (same->work->tick.number < tick.number) {
    *same = access;
  }
}

const Access* History::findRace(const Access& access, const Clock& clock) const {
  for (const Timeline& timeline : timelines_) {
    if ((!timeline.writes && !access.writes) || (timeline.isAtomic && access.isAtomic)) {
      continue;
    }
    for (auto earlier = timeline.accesses.rbegin();
         earlier != timeline.accesses.rend() && !clock.covers(earlier->work->tick); ++earlier) {
      if (earlier->meets(access)) {
        return &*earlier;
      }
    }
  }
  return nullptr;
}

void History::add(const Access& access, const Clock& host) {
  const size_t stream = access.work->tick.stream;
  auto* const timeline = std::ranges::find_if(timelines_, [&](const Timeline& each) {
    return each.stream == stream && each.writes == access.writes &&
        each.isAtomic == access.isAtomic;
  });
  if (timeline == timelines_.end()) {
    timelines_.emplace_back(access);
    return;
  }
  Accesses& accesses = timeline->accesses;
  // What races with an earlier access to the same bytes on this stream races with this one too.
  auto* const recent = accesses.end() - static_cast<ptrdiff_t>(std::min(accesses.size(), kRecent));
  accesses.erase(
      std::remove_if(
          recent, accesses.end(),
          [&](const Access& earlier) {
            return (earlier.indexed || !access.indexed) && access.region.contains(earlier.region) &&
                (!access.indexed || access.region == earlier.region);
          }),
      accesses.end());
  auto* kept = std::ranges::partition_point(
      accesses, [&](const Access& earlier) { return host.covers(earlier.work->tick); });
  if (accesses.size() >= kLongestLane) {
    kept = std::max(kept, accesses.begin() + (kLongestLane / 4));
  }
  accesses.erase(accesses.begin(), kept);
  accesses.push_back(access);
}

Accesses History::latest() const {
  Accesses result;
  for (const Timeline& timeline : timelines_) {
    keepLatest(result, timeline.accesses.back());
  }
  return result;
}

} // namespace openreg::sanitizer
