#include "simulator/triton/Coverage.h"

#include <algorithm>

namespace openreg::triton {
namespace {

constexpr size_t kMostRanges = 2048;

} // namespace

void Coverage::add(int64_t begin, int64_t end) {
  begin_ = std::min(begin_, begin);
  end_ = std::max(end_, end);
  if (isScattered_ || (longest_.first <= begin && end <= longest_.second)) {
    return;
  }
  if (!ranges_.empty() && ranges_.back().second == begin) {
    ranges_.back().second = end;
    return;
  }
  ranges_.emplace_back(begin, end);
  if (ranges_.size() == 2 * kMostRanges) {
    merge();
    isScattered_ = ranges_.size() > kMostRanges;
  }
}

void Coverage::merge() {
  std::ranges::sort(ranges_);
  std::vector<Range> merged;
  for (const Range& range : ranges_) {
    if (merged.empty() || merged.back().second < range.first) {
      merged.push_back(range);
    }
    Range& last = merged.back();
    last.second = std::max(last.second, range.second);
    longest_ = last.second - last.first > longest_.second - longest_.first ? last : longest_;
  }
  ranges_ = std::move(merged);
}

int64_t Coverage::count() {
  merge();
  int64_t count = 0;
  for (const auto& [begin, end] : ranges_) {
    count += end - begin;
  }
  return isScattered_ ? 0 : count;
}

} // namespace openreg::triton
