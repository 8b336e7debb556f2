#pragma once

#include <c10/util/ArrayRef.h>
#include <c10/util/SmallVector.h>

#include <cstdint>

namespace openreg::sanitizer {

/// The bytes that a strided tensor covers, as offsets in its allocation: a grid of equal runs.
/// Views that cover the same bytes, such as a tensor and its transpose, give equal regions.
class Region {
 public:
  Region(int64_t begin, int64_t size) : begin_(begin), run_(size) {}

  /// No size is zero. `offset` and `strides` are in elements.
  Region(int64_t offset, c10::IntArrayRef sizes, c10::IntArrayRef strides, int64_t itemSize);

  bool operator==(const Region&) const = default;

  int64_t begin() const {
    return begin_;
  }
  int64_t end() const;

  void moveBy(int64_t bytes) {
    begin_ += bytes;
  }

  /// Exact, so that two columns of a matrix do not overlap.
  bool overlaps(const Region& other) const;

  /// May miss that one grid lies within another.
  bool contains(const Region& other) const {
    return *this == other || (axes_.empty() && begin() <= other.begin() && other.end() <= end());
  }

  /// Calls `visit(begin, end)` for each run, while it returns true. Returns whether all did.
  template <typename Visit>
  bool allRuns(const Visit& visit) const {
    return allRuns(visit, begin_, axes_.size());
  }

  struct Axis {
    int64_t stride;
    int64_t last; ///< The highest index.
    bool operator==(const Axis&) const = default;
  };

 private:
  template <typename Visit>
  bool allRuns(const Visit& visit, int64_t begin, size_t axes) const {
    if (axes == 0) {
      return visit(begin, begin + run_);
    }
    const Axis& axis = axes_[axes - 1];
    for (int64_t index = 0; index <= axis.last; ++index) {
      if (!allRuns(visit, begin + (index * axis.stride), axes - 1)) {
        return false;
      }
    }
    return true;
  }

  int64_t begin_;
  int64_t run_;
  c10::SmallVector<Axis, 2> axes_; ///< By increasing stride.
};

} // namespace openreg::sanitizer
