#include "simulator/cuda_rules/Layouts.h"

#include <c10/core/WrapDimMinimal.h>

#include <numeric>

#include "native/minimal/WindowTensor.h"
#include "runtime/Launch.h"

namespace openreg::rules {
namespace {

/// The stride of a dimension of size 1 moves no element.
bool hasElementsAt(const Tensor& tensor, c10::IntArrayRef strides) {
  for (int64_t dimension = 0; dimension < tensor.dim(); ++dimension) {
    if (tensor.size(dimension) > 1 && tensor.stride(dimension) != strides[dimension]) {
      return false;
    }
  }
  return true;
}

} // namespace

c10::DimVector denseStrides(c10::IntArrayRef sizes, const DimensionOrder& order) {
  const auto rank = std::ssize(sizes);
  c10::DimVector strides(rank, 0);
  int64_t step = 1;
  const auto place = [&](int64_t dimension) {
    if (strides[dimension] == 0) {
      strides[dimension] = step;
      step *= std::max<int64_t>(sizes[dimension], 1);
    }
  };
  for (auto each = order.rbegin(); each != order.rend(); ++each) {
    place(c10::maybe_wrap_dim(*each, rank));
  }
  for (int64_t dimension = rank - 1; dimension >= 0; --dimension) {
    place(dimension);
  }
  return strides;
}

DimensionOrder like(const Tensor& tensor) {
  DimensionOrder order(tensor.dim());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(
      order, std::greater(), [&](int64_t dimension) { return tensor.stride(dimension); });
  return order;
}

DimensionOrder memoryFormatOf(const Tensor& tensor) {
  return tensor.suggest_memory_format() == at::MemoryFormat::Contiguous ? rowMajor() : order({1});
}

void relayOut(const RuleCall& call, const Tensor& result, const DimensionOrder& order) {
  if (!result.defined() || result.dim() < 2 || result.numel() == 0 || !result.is_privateuseone() ||
      result.layout() != at::kStrided || !result.is_non_overlapping_and_dense()) {
    return;
  }
  const auto isResult = [&](const c10::IValue& value) {
    return value.isTensor() && value.toTensor().has_storage() &&
        value.toTensor().is_alias_of(result);
  };
  if (std::ranges::any_of(call.arguments, isResult)) {
    return;
  }
  const c10::DimVector strides = denseStrides(result.sizes(), order);
  if (!hasElementsAt(result, strides)) {
    launch(
        {call.op, {&result}, {&result}}, currentStream(result.device().index()),
        [elements = native::writableOverWindow(result), strides] {
          const native::BareDispatch bare;
          elements.as_strided(elements.sizes(), strides).copy_(elements.clone());
        });
  }
  result.unsafeGetTensorImpl()->set_sizes_and_strides(c10::DimVector(result.sizes()), strides);
}

} // namespace openreg::rules
