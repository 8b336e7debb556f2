/// The tensors in a boxed call's arguments or results.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/stack.h>

#include <vector>

namespace openreg::graph {

/// Appends the defined tensors in a tensor, an optional one or a list of either.
inline void collectTensors(const c10::IValue& value, std::vector<at::Tensor>& tensors) {
  if (value.isTensor() && value.toTensor().defined()) {
    tensors.push_back(value.toTensor());
  } else if (value.isList()) {
    for (const c10::IValue& element : value.toListRef()) {
      collectTensors(element, tensors);
    }
  }
}

inline std::vector<at::Tensor> tensorsIn(c10::ArrayRef<c10::IValue> values) {
  std::vector<at::Tensor> tensors;
  for (const c10::IValue& value : values) {
    collectTensors(value, tensors);
  }
  return tensors;
}

/// `value` with each of those tensors replaced, in new lists.
template <typename Replace>
c10::IValue withTensors(const c10::IValue& value, const Replace& replace) {
  if (value.isTensor() && value.toTensor().defined()) {
    return replace(value.toTensor());
  }
  if (!value.isList()) {
    return value;
  }
  c10::impl::GenericList list(value.toList().elementType());
  for (const c10::IValue& element : value.toListRef()) {
    list.push_back(withTensors(element, replace));
  }
  return list;
}

} // namespace openreg::graph
