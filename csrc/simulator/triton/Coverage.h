#pragma once

#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

namespace openreg::triton {

/// The bytes that a launch has read, or written, through one argument.
class Coverage {
 public:
  void add(int64_t begin, int64_t end);

  bool isEmpty() const {
    return begin_ > end_;
  }
  int64_t begin() const {
    return begin_;
  }
  int64_t end() const {
    return end_;
  }

  /// How many there are, or zero if they were too scattered to follow.
  int64_t count();

 private:
  using Range = std::pair<int64_t, int64_t>;

  void merge();

  int64_t begin_ = std::numeric_limits<int64_t>::max();
  int64_t end_ = 0;
  std::vector<Range> ranges_;
  Range longest_{0, 0}; ///< At the last merge.
  bool isScattered_ = false;
};

} // namespace openreg::triton
