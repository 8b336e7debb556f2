#include "simulator/cuda_rules/families/Transforms.h"

#include <c10/util/strides.h>

#include <span>

#include "simulator/cuda_rules/Refusals.h"

namespace openreg::rules {
namespace {

constexpr size_t kMostDimensions = 3;

/// Follows a tensor's strides through the passes.
class Passes {
 public:
  explicit Passes(const Tensor& input)
      : sizes_(input.sizes()),
        strides_(input.strides()),
        bytes_(hasDtype(input, {BFloat16}) ? bytesAs(input, Float) : input.nbytes()) {}

  /// One pass over `dims`, in this order.
  void transform(c10::IntArrayRef dims) {
    order_.clear();
    for (int64_t dim = 0; dim < std::ssize(sizes_); ++dim) {
      if (std::ranges::count(dims, dim) == 0) {
        order_.push_back(dim);
      }
    }
    sortOutermostFirst(order_);
    if (!isOneBatch(order_) || !isEmbedded(dims)) {
      largestCopy_ = std::max(largestCopy_, bytes_);
    }
    order_.append(dims.begin(), dims.end());
    strides_ = denseStrides(sizes_, order_);
  }

  /// As many passes as `dims` need, the innermost first. Returns their number.
  int transformAll(c10::IntArrayRef dims) {
    std::vector<int64_t> left = dims.vec();
    int count = 0;
    for (; !left.empty(); ++count) {
      sortOutermostFirst(left);
      const size_t kept = left.size() - std::min(left.size(), kMostDimensions);
      transform(c10::IntArrayRef(left).slice(kept));
      left.resize(kept);
    }
    return count;
  }

  void makeContiguous() {
    strides_ = c10::contiguous_strides(sizes_);
  }

  /// The pass has changed the length of its last dimension, or the dtype.
  void becomeLike(const Tensor& result) {
    sizes_ = result.sizes();
    strides_ = denseStrides(sizes_, order_);
    bytes_ = result.nbytes();
  }

  Transform finish(size_t between) const {
    return {order_, listOf(between, largestCopy_)};
  }

  void forgetCopies() {
    largestCopy_ = 0;
  }

 private:
  void sortOutermostFirst(std::span<int64_t> dims) const {
    std::ranges::stable_sort(dims, std::greater(), [&](int64_t dim) { return strides_[dim]; });
  }

  bool isOneBatch(c10::IntArrayRef dims) const {
    std::optional<int64_t> outerStride;
    for (const int64_t dim : dims) {
      if (sizes_[dim] > 1) {
        if (outerStride && *outerStride != strides_[dim] * sizes_[dim]) {
          return false;
        }
        outerStride = strides_[dim];
      }
    }
    return true;
  }

  /// cuFFT takes strides that are each a multiple of the next.
  bool isEmbedded(c10::IntArrayRef dims) const {
    int64_t inner = strides_[dims.back()];
    for (auto dim = dims.rbegin() + 1; dim != dims.rend() && inner > 0; ++dim) {
      if (sizes_[*dim] > 1) {
        inner = strides_[*dim] % inner == 0 ? strides_[*dim] : 0;
      }
    }
    return inner > 0;
  }

  c10::DimVector sizes_;
  c10::DimVector strides_;
  size_t bytes_;
  DimensionOrder order_;
  size_t largestCopy_ = 0;
};

/// A real transform is one pass, unless it starts with the first two dimensions.
bool isOnePass(c10::IntArrayRef dims) {
  return dims.size() <= kMostDimensions && !(dims.size() >= 2 && dims[0] == 0 && dims[1] == 1);
}

Transform passesFromReal(const Tensor& input, c10::IntArrayRef dims, const Tensor& result) {
  Passes passes(input);
  if (isOnePass(dims)) {
    passes.transform(dims);
    return passes.finish(0);
  }
  passes.transform(dims.back());
  passes.becomeLike(result);
  passes.forgetCopies(); // It is freed before the second buffer is taken.
  passes.transformAll(dims.slice(0, dims.size() - 1));
  return passes.finish(result.nbytes());
}

} // namespace

Transform complexToComplex(const Tensor& input, c10::IntArrayRef dims) {
  if (dims.empty()) {
    return {like(input), {}};
  }
  Passes passes(input);
  return passes.finish(onlyIf(passes.transformAll(dims) > 1, input.nbytes()));
}

/// cuFFT computes bfloat16 only for powers of two, and its result is then widened. Any other signal
/// is widened first.
Transform realToComplex(const Tensor& input, c10::IntArrayRef dims, const Tensor& result) {
  Transform transform = passesFromReal(input, dims, result);
  if (!hasDtype(input, {BFloat16})) {
    return transform;
  }
  if (has(Feature::Bfloat16) && arePowersOfTwo(signalSizes(input, dims))) {
    const int64_t length = input.size(dims.back());
    const size_t oneSide = input.numel() / length * ((length / 2) + 1) * result.itemsize();
    transform.temporaries = listOf(oneSide / 2, onlyIf(oneSide != result.nbytes(), oneSide));
  } else if (input.is_non_overlapping_and_dense()) {
    transform.temporaries.emplace_back(bytesAs(input, Float));
  } else { // Widening makes it dense.
    transform.temporaries = listOf(bytesAs(input, Float));
  }
  return transform;
}

/// cuFFT overwrites the input of this one, so it is given a copy.
Transform complexToReal(const Tensor& input, c10::IntArrayRef dims) {
  Passes passes(input);
  if (isOnePass(dims)) {
    passes.makeContiguous();
    passes.transform(dims);
  } else {
    passes.transformAll(dims.slice(0, dims.size() - 1));
    passes.transform(dims.back());
  }
  return passes.finish(input.nbytes());
}

} // namespace openreg::rules
