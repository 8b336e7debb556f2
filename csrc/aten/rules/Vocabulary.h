/// What the expressions in `rules.yaml` may use, besides an operator's arguments and the methods of
/// a tensor. They run at every call, so they look at sizes, strides and dtypes, and never at
/// values.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <algorithm>

#include "aten/rules/Rules.h"
#include "runtime/Error.h"

namespace openreg::rules {

using at::Tensor;
using Tensors = c10::SmallVector<Tensor, 4>;
using Dtypes = std::initializer_list<c10::ScalarType>;
using enum c10::ScalarType;

/// False for a tensor that was not given.
inline bool hasDtype(const Tensor& tensor, Dtypes dtypes) {
  return tensor.defined() && std::ranges::count(dtypes, tensor.scalar_type()) > 0;
}

inline bool isMask(const Tensor& index) {
  return hasDtype(index, {Bool, Byte});
}

inline bool isOnCpu(const Tensor& tensor) {
  return tensor.defined() && tensor.is_cpu();
}

/// A mask has to be counted, and an index on the CPU has to be copied.
inline bool indexingWaits(const Tensors& indices) {
  return std::ranges::any_of(indices, isMask) || std::ranges::any_of(indices, isOnCpu);
}

/// Whether an assignment is `x[mask] = number`, which CUDA does with `masked_fill_`. Python makes
/// the number into a CPU tensor for CUDA, but into a device tensor for any other backend.
inline bool isMaskedFill(const Tensors& indices, const Tensor& values, bool accumulate) {
  const auto isGiven = [](const Tensor& index) { return index.defined(); };
  return std::ranges::count_if(indices, isGiven) == 1 && std::ranges::any_of(indices, isMask) &&
      std::ranges::none_of(indices, isOnCpu) && values.numel() == 1 && !accumulate;
}

// The rest is for the generated code.

/// An argument that was not given is an undefined tensor, or an empty list.
inline const Tensor& tensorOf(const c10::IValue& value) {
  static const Tensor undefined;
  return value.isTensor() ? value.toTensor() : undefined;
}

inline Tensors tensorsOf(const c10::IValue& value) {
  Tensors tensors;
  if (value.isList()) {
    for (const c10::IValue& element : value.toListRef()) {
      tensors.push_back(tensorOf(element));
    }
  }
  return tensors;
}

inline c10::DimVector integersOf(const c10::IValue& value) {
  return value.isNone() ? c10::DimVector() : value.toDimVector();
}

inline const Tensor& firstOf(const Tensor& tensor) {
  return tensor;
}

inline Tensor firstOf(const Tensors& tensors) {
  return tensors.empty() ? Tensor() : tensors.front();
}

/// In the words of torch's own kernels, which libraries match.
inline std::string notImplementedFor(std::string_view op, const Tensor& tensor) {
  const std::string device = nameOf(c10::kPrivateUse1);
  return c10::str(
      '"', op, '_', device, "\" not implemented for '", tensor.scalar_type(),
      "'. The CPU may have this kernel, but ", deviceAlias(), " does not.");
}

} // namespace openreg::rules
