#pragma once

#include <map>

#include "simulator/sanitizer/Access.h"

namespace openreg::sanitizer {

/// For each range of device addresses, the accesses that may have been pending when it was last
/// freed. The allocator splits and joins blocks, so a new one may span several such ranges.
class FreedMemory {
 public:
  void assign(const char* begin, const char* end, Accesses&& pending) {
    // The allocator mostly gives out the same blocks again.
    if (const auto same = ranges_.find(begin);
        same != ranges_.end() && same->second.end == end && !pending.empty()) {
      same->second.pending = std::move(pending);
      return;
    }
    splitAt(begin);
    splitAt(end);
    ranges_.erase(ranges_.lower_bound(begin), ranges_.lower_bound(end));
    if (!pending.empty()) {
      ranges_.emplace(begin, Range{end, std::move(pending)});
    }
  }

  /// Calls `visit(access)` for each access in a range that meets `[begin, end)`.
  template <typename Visit>
  void forEach(const char* begin, const char* end, const Visit& visit) const {
    auto range = ranges_.lower_bound(begin);
    if (range != ranges_.begin() && std::prev(range)->second.end > begin) {
      --range;
    }
    for (; range != ranges_.end() && range->first < end; ++range) {
      for (const Access& access : range->second.pending) {
        visit(access);
      }
    }
  }

 private:
  struct Range {
    const char* end;
    Accesses pending;
  };

  void splitAt(const char* address) {
    const auto next = ranges_.lower_bound(address);
    if (next != ranges_.begin() && std::prev(next)->second.end > address) {
      Range& head = std::prev(next)->second;
      ranges_.emplace_hint(next, address, head);
      head.end = address;
    }
  }

  std::map<const char*, Range> ranges_;
};

} // namespace openreg::sanitizer
