#pragma once

#include <vector>

#include "aten/fallback/Arguments.h"

namespace openreg::graph {

/// The defined tensors in a boxed call's arguments or results.
inline std::vector<at::Tensor> tensorsIn(c10::ArrayRef<c10::IValue> values) {
  std::vector<at::Tensor> tensors;
  for (const c10::IValue& value : values) {
    forEachTensor(value, [&](const at::Tensor& tensor) { tensors.push_back(tensor); });
  }
  return tensors;
}

} // namespace openreg::graph
