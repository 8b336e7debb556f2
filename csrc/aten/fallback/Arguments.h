/// Reads the arguments and results of a boxed call.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/ivalue.h>

namespace openreg {

/// Of the call at the end of `stack`. Null if the operator has no argument of that name.
inline c10::IValue* findArgument(
    const c10::OperatorHandle& op, c10::Stack& stack, std::string_view name) {
  const std::optional<int> position = op.schema().argumentIndexWithName(name);
  return position ? &torch::jit::peek(stack, *position, op.schema().arguments().size()) : nullptr;
}

/// Visits the defined tensors in a tensor, an optional one or a list of either.
template <typename Visit>
void forEachTensor(const c10::IValue& value, const Visit& visit) {
  if (value.isTensor()) {
    if (value.toTensor().defined()) {
      visit(value.toTensor());
    }
  } else if (value.isList()) {
    for (const c10::IValue& element : value.toListRef()) {
      forEachTensor(element, visit);
    }
  }
}

/// `value` with each of those tensors replaced. A list is the caller's, so it is not changed.
template <typename Replace>
c10::IValue mapTensors(const c10::IValue& value, const Replace& replace) {
  if (value.isTensor() && value.toTensor().defined()) {
    return replace(value.toTensor());
  }
  if (!value.isList()) {
    return value;
  }
  c10::impl::GenericList list(value.toList().elementType());
  list.reserve(value.toListRef().size());
  for (const c10::IValue& element : value.toListRef()) {
    list.push_back(mapTensors(element, replace));
  }
  return list;
}

} // namespace openreg
