#include "simulator/widening/Blocks.h"

#include <ATen/Parallel.h>
#include <ATen/ops/empty_permuted.h>

#include <algorithm>
#include <numeric>

#include "aten/fallback/Layouts.h"
#include "native/HalfProducts.h"
#include "simulator/window/Redirect.h"

namespace openreg::widening {
namespace {

using at::Tensor;

bool holdsTensor(const c10::IValue& value) {
  return value.isTensor() && value.toTensor().defined();
}

/// `length` of `parts` equal parts of one dimension.
struct Cut {
  int64_t start;
  int64_t length;
  int64_t parts;

  Tensor of(const Tensor& tensor, int64_t dim) const {
    if (length == parts || tensor.size(dim) == 1) {
      return tensor;
    }
    const int64_t each = tensor.size(dim) / parts;
    return tensor.narrow(dim, start * each, length * each);
  }
};

/// An empty result for the whole call, whose dimensions are in the order of the first block's.
Tensor wholeLike(const Tensor& block, Cut samples, Cut heads, c10::ScalarType dtype) {
  c10::DimVector sizes(block.sizes());
  sizes[0] = samples.parts;
  if (heads.parts > 1) {
    sizes[1] = sizes[1] / heads.length * heads.parts;
  }
  c10::DimVector order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin() + 1, order.end(), [&](int64_t a, int64_t b) {
    return std::pair(block.stride(a), block.size(a)) > std::pair(block.stride(b), block.size(b));
  });
  return at::empty_permuted(sizes, order, block.options().dtype(dtype));
}

class BlockedCall {
 public:
  BlockedCall(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> given, const Blocking& how)
      : op_(op),
        arguments_(given.vec()),
        how_(how),
        first_(given.front().toTensor()),
        results_(op.schema().returns().size()) {}

  /// Also finds the arguments to cut.
  bool isValid() {
    if (how_.batched.any() && first_.dim() < 3) {
      return false;
    }
    samples_ = how_.batched.any() ? first_.size(0) : 1;
    for (size_t i = 0; i < arguments_.size(); ++i) {
      if (!holdsTensor(arguments_[i])) {
        continue;
      }
      const Tensor& tensor = arguments_[i].toTensor();
      const bool hasDtype = tensor.dtype() == first_.dtype() || !tensor.is_floating_point() ||
          (how_.mayBeFloat[i] && tensor.dtype() == at::kFloat);
      if (!isPlain(tensor) || !hasDtype || (tensor.numel() == 0 && how_.batched[i])) {
        return false;
      }
      isCut_[i] = how_.batched[i] && tensor.dim() >= 3;
      if (isCut_[i] && tensor.size(0) != samples_ && (tensor.size(0) != 1 || !how_.mayBeFloat[i])) {
        return false;
      }
      elements_ += isCut_[i] ? tensor.numel() : 0;
    }
    return true;
  }

  /// Such a call takes tens of microseconds either way, so it may as well have the CPU's bits.
  bool isTiny() const {
    return how_.batched.any() && elements_ + elementsOfWholeArguments() < 8192;
  }

  c10::Stack run() {
    for (size_t i = 0; i < arguments_.size(); ++i) {
      if (!isCut_[i]) {
        const RedirectGuard onHost(nullptr);
        arguments_[i] = widened(arguments_[i]);
      }
    }
    // Large enough that oneDNN's copy of the weights for each block does not show, and that every
    // thread has work.
    const int64_t wanted = std::max(
        int64_t{std::min(at::get_num_threads(), 16)} << 19U, 4 * elementsOfWholeArguments());
    const int64_t perSample = std::max<int64_t>(1, elements_ / samples_);
    const int64_t heads = how_.heads ? arguments_[*how_.heads].toTensor().size(1) : 1;
    const int64_t samplesAtOnce = std::max<int64_t>(1, wanted / perSample);
    const int64_t headsAtOnce = std::clamp<int64_t>(wanted * heads / perSample, 1, heads);
    for (int64_t sample = 0; sample < samples_; sample += samplesAtOnce) {
      for (int64_t head = 0; head < heads; head += headsAtOnce) {
        runBlock(
            {sample, std::min(samplesAtOnce, samples_ - sample), samples_},
            {head, std::min(headsAtOnce, heads - head), heads});
      }
    }
    for (size_t i = 0; i < results_.size(); ++i) {
      if (how_.summed[i]) {
        results_[i] = rounded(i, results_[i]);
      }
    }
    return {std::make_move_iterator(results_.begin()), std::make_move_iterator(results_.end())};
  }

 private:
  int64_t elementsOfWholeArguments() const {
    int64_t count = 0;
    for (size_t i = 0; i < arguments_.size(); ++i) {
      count += !isCut_[i] && holdsTensor(arguments_[i]) ? arguments_[i].toTensor().numel() : 0;
    }
    return std::min(count, int64_t{1} << 21U);
  }

  static c10::IValue widened(const c10::IValue& value) {
    if (!holdsTensor(value) || !native::isHalf(value.toTensor().scalar_type())) {
      return value;
    }
    // An expanded mask stays one.
    const Tensor& tensor = value.toTensor();
    Tensor distinct = tensor;
    for (int64_t dim = 0; dim < tensor.dim() - 1; ++dim) {
      if (tensor.stride(dim) == 0 && tensor.size(dim) > 1) {
        distinct = distinct.narrow(dim, 0, 1);
      }
    }
    const Tensor wide = distinct.to(at::kFloat);
    return distinct.is_same(tensor) ? wide : wide.expand(tensor.sizes());
  }

  c10::ScalarType dtypeOf(size_t position, const Tensor& result) const {
    const bool rounds = result.is_floating_point() && !how_.stayFloat[position];
    return (rounds ? first_ : result).scalar_type();
  }

  /// Always a copy, since `result` is on the host.
  Tensor rounded(size_t position, const Tensor& result) const {
    return result.defined() ? result.to(dtypeOf(position, result), false, /*copy=*/true) : result;
  }

  void runBlock(Cut samples, Cut heads) {
    c10::Stack stack = arguments_;
    {
      const RedirectGuard onHost(nullptr);
      for (size_t i = 0; i < stack.size(); ++i) {
        if (isCut_[i]) {
          stack[i] = widened(heads.of(samples.of(stack[i].toTensor(), 0), 1));
        }
      }
      op_.callBoxed(stack);
    }
    for (size_t i = 0; i < results_.size(); ++i) {
      const Tensor& block = stack[i].toTensor();
      Tensor& result = results_[i];
      if (!block.defined()) {
        continue;
      }
      if (how_.summed[i]) {
        result = result.defined() ? result.add_(block) : block;
      } else if (samples.length == samples.parts && heads.length == heads.parts) {
        result = rounded(i, block);
      } else {
        if (!result.defined()) {
          result = wholeLike(block, samples, heads, dtypeOf(i, block));
        }
        heads.of(samples.of(result, 0), 1).copy_(block);
      }
    }
  }

  const c10::OperatorHandle& op_;
  c10::Stack arguments_;
  const Blocking& how_;
  Tensor first_;
  std::vector<Tensor> results_;
  Positions isCut_;
  int64_t samples_ = 1;
  int64_t elements_ = 0; ///< Of the arguments that are cut.
};

} // namespace

bool computeInBlocks(const c10::OperatorHandle& op, c10::Stack& stack, const Blocking& blocking) {
  const size_t count = op.schema().arguments().size();
  BlockedCall call(op, torch::jit::last(stack, count), blocking);
  c10::Stack results;
  try {
    if (!call.isValid() || call.isTiny()) {
      return false;
    }
    results = call.run();
  } catch (const c10::OutOfMemoryError&) {
    throw;
  } catch (const c10::Error&) {
    return false; // The error would name a block's shape and dtype, and the CPU's names the call's.
  }
  torch::jit::drop(stack, count);
  std::ranges::move(results, std::back_inserter(stack));
  return true;
}

} // namespace openreg::widening
