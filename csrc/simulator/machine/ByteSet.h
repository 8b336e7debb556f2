#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <unordered_map>
#include <utility>

namespace openreg::machine {

/// A set of addresses. It costs nothing while they are added in order, and then a bit for each.
class ByteSet {
 public:
  void add(int64_t begin, int64_t end) {
    if (begin > latestEnd_ || end < latestBegin_) {
      spill();
      latestBegin_ = begin;
      latestEnd_ = end;
    }
    latestBegin_ = std::min(latestBegin_, begin);
    latestEnd_ = std::max(latestEnd_, end);
    begin_ = std::min(begin_, begin);
    end_ = std::max(end_, end);
  }

  /// False if the range is wholly below or above the set.
  bool mayHaveAny(int64_t begin, int64_t end) const {
    return begin < end_ && end > begin_;
  }
  bool hasAny(int64_t begin, int64_t end);

  bool isEmpty() const {
    return begin_ > end_;
  }
  int64_t begin() const {
    return begin_;
  }
  int64_t end() const {
    return end_;
  }
  int64_t count();

  void clear() {
    if (!isEmpty()) {
      *this = ByteSet();
    }
  }

 private:
  static constexpr int64_t kWordsInAPage = 512;
  using Page = std::array<uint64_t, kWordsInAPage>;

  /// Calls `visit(word, mask)` for the bits of a range, until it returns true.
  template <typename Visit>
  bool anyWord(int64_t begin, int64_t end, const Visit& visit);
  Page& pageAt(int64_t index);
  /// Moves the latest range into the pages.
  void spill();

  int64_t begin_ = std::numeric_limits<int64_t>::max();
  int64_t end_ = 0;
  int64_t latestBegin_ = 0;
  int64_t latestEnd_ = 0;
  std::unordered_map<int64_t, Page> pages_;
  std::pair<int64_t, Page*> lastPage_{-1, nullptr};
};

} // namespace openreg::machine
