#include "simulator/sanitizer/Region.h"

#include <algorithm>
#include <numeric>

namespace openreg::sanitizer {
namespace {

using Axis = Region::Axis;
using Axes = c10::SmallVector<Axis, 8>;

/// Sorts `axes`, and joins each to a smaller one whose steps already reach its stride.
Axes simplify(Axes axes) {
  std::ranges::sort(axes, {}, &Axis::stride);
  Axes joined;
  for (const Axis& axis : axes) {
    if (axis.stride == 0 || axis.last == 0) {
      continue;
    }
    Axis* inner = joined.empty() ? nullptr : &joined.back();
    if (inner != nullptr && axis.stride % inner->stride == 0 &&
        axis.stride / inner->stride <= inner->last + 1) {
      inner->last += axis.last * (axis.stride / inner->stride);
    } else {
      joined.push_back(axis);
    }
  }
  return joined;
}

int64_t lastOffset(c10::ArrayRef<Axis> axes) {
  return std::accumulate(axes.begin(), axes.end(), int64_t{0}, [](int64_t sum, const Axis& axis) {
    return sum + (axis.stride * axis.last);
  });
}

/// Whether some index along each axis makes the offsets add up to `target`. Only the indices that
/// leave a remainder that the smaller axes can cover are tried, usually one or two.
bool reaches(c10::ArrayRef<Axis> axes, int64_t target) {
  if (axes.empty()) {
    return target == 0;
  }
  const Axis& outer = axes.back();
  const c10::ArrayRef<Axis> inner = axes.slice(0, axes.size() - 1);
  const int64_t excess = std::max<int64_t>(0, target - lastOffset(inner));
  const int64_t highest = std::min(outer.last, target / outer.stride);
  for (int64_t index = (excess + outer.stride - 1) / outer.stride; index <= highest; ++index) {
    if (reaches(inner, target - (index * outer.stride))) {
      return true;
    }
  }
  return false;
}

} // namespace

Region::Region(int64_t offset, c10::IntArrayRef sizes, c10::IntArrayRef strides, int64_t itemSize)
    : begin_(offset * itemSize), run_(1) {
  Axes axes{{1, itemSize - 1}};
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    axes.push_back({strides[dim] * itemSize, sizes[dim] - 1});
  }
  for (const Axis& axis : simplify(std::move(axes))) {
    if (axis.stride == 1) {
      run_ = axis.last + 1;
    } else {
      axes_.push_back(axis);
    }
  }
}

int64_t Region::end() const {
  return begin_ + lastOffset(axes_) + run_;
}

/// A shared byte lies some steps above this region's first byte and some below the other's last,
/// so the steps of both add up to the distance between those two.
bool Region::overlaps(const Region& other) const {
  if (end() <= other.begin() || other.end() <= begin()) {
    return false;
  }
  Axes axes{{1, run_ - 1}, {1, other.run_ - 1}};
  axes.append(axes_.begin(), axes_.end());
  axes.append(other.axes_.begin(), other.axes_.end());
  return reaches(simplify(std::move(axes)), other.end() - 1 - begin());
}

} // namespace openreg::sanitizer
