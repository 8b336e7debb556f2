#include "simulator/sanitizer/WrittenBytes.h"

#include <algorithm>
#include <bit>

namespace openreg::sanitizer {
namespace {

constexpr int64_t kWordBits = 64;
constexpr uint64_t kOnes = ~uint64_t{0};

/// The bits of word `index` that lie in `[begin, end)`.
uint64_t maskOf(int64_t index, int64_t begin, int64_t end) {
  const int64_t low = std::max<int64_t>(begin - (index * kWordBits), 0);
  const int64_t high = std::min(end - (index * kWordBits), kWordBits);
  return (kOnes >> (kWordBits - (high - low))) << low;
}

} // namespace

bool WrittenBytes::all(int64_t begin, int64_t end) const {
  end = std::min(end, size_);
  if (all() || begin >= end) {
    return true;
  }
  if (none()) {
    return false;
  }
  for (int64_t index = begin / kWordBits; index * kWordBits < end; ++index) {
    if ((~bits_[index] & maskOf(index, begin, end)) != 0) {
      return false;
    }
  }
  return true;
}

bool WrittenBytes::all(const Region& region) const {
  return all() || region.allRuns([&](int64_t begin, int64_t end) { return all(begin, end); });
}

void WrittenBytes::set(int64_t begin, int64_t end, bool written) {
  end = std::min(end, size_);
  if (begin >= end || (written ? all() : none())) {
    return;
  }
  if (end - begin == size_) {
    *this = WrittenBytes(size_, written);
    return;
  }
  if (bits_.empty()) {
    bits_.assign((size_ + kWordBits - 1) / kWordBits, all() ? kOnes : 0);
  }
  for (int64_t index = begin / kWordBits; index * kWordBits < end; ++index) {
    const uint64_t changed = (written ? ~bits_[index] : bits_[index]) & maskOf(index, begin, end);
    bits_[index] ^= changed;
    missing_ += written ? -std::popcount(changed) : std::popcount(changed);
  }
  if (all() || none()) {
    *this = WrittenBytes(size_, all());
  }
}

void WrittenBytes::set(const Region& region, bool written) {
  region.allRuns([&](int64_t begin, int64_t end) {
    set(begin, end, written);
    return !(written ? all() : none());
  });
}

} // namespace openreg::sanitizer
