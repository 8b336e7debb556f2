/// What the expressions in `rules.yaml` may use, besides an operator's arguments and the methods of
/// a tensor. They run at every call, so they look at sizes, strides and dtypes, and never at
/// values.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <algorithm>
#include <bit>
#include <cmath>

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

/// `isin` does so if the candidates are few. Otherwise it finds the unique values, and sorts them.
inline bool comparesEachPair(const Tensor& elements, const Tensor& candidates) {
  return candidates.numel() < static_cast<int64_t>(10 * std::pow(elements.numel(), 0.145));
}

/// An empty list stands for all of them.
inline bool namesEveryDimension(const Tensor& tensor, c10::IntArrayRef dims) {
  return dims.empty() || std::ssize(dims) == tensor.dim();
}

/// The lengths that a Fourier transform works on. The last may be given.
inline c10::DimVector signalSizes(const Tensor& input, c10::IntArrayRef dims, int64_t last = 0) {
  c10::DimVector sizes;
  for (const int64_t dim : dims) {
    sizes.push_back(dim == dims.back() && last > 0 ? last : input.size(dim));
  }
  return sizes;
}

inline bool arePowersOfTwo(c10::IntArrayRef sizes) {
  return std::ranges::all_of(sizes, [](uint64_t size) { return std::has_single_bit(size); });
}

/// Many kernels return early for a small call, before they check anything.
enum class Size : std::uint8_t {
  Empty, ///< An operand has no elements.
  Single, ///< The first has one.
  Several,
};

inline Size sizeOf(c10::ArrayRef<c10::IValue> inputs) {
  constexpr int kOperands = 3; // Later tensors are mostly optional, and empty if they are not used.
  int seen = 0;
  Size size = Size::Several;
  for (const c10::IValue& value : inputs) {
    if (seen < kOperands && value.isTensor() && value.toTensor().defined()) {
      const int64_t count = value.toTensor().numel();
      if (count == 0) {
        return Size::Empty;
      }
      if (seen++ == 0 && count == 1) {
        size = Size::Single;
      }
    }
  }
  return size;
}

// The rest is for the generated code.

/// Whether an elementwise operator computes in the dtype of `tensor`, with this other operand.
inline bool keepsDtype(const Tensor& tensor, const Tensor& other) {
  const bool isNumber = other.dim() == 0 && c10::canCast(other.scalar_type(), tensor.scalar_type());
  return other.dtype() == tensor.dtype() || (isNumber && tensor.dim() > 0);
}

inline bool keepsDtype(const Tensor& tensor, const c10::Scalar& other) {
  return c10::canCast(other.type(), tensor.scalar_type());
}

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

[[noreturn]] inline void refuseLaunch(const std::string& reason) {
  constexpr int kInvalidConfiguration = 9; // CUDA's number for it.
  throwAcceleratorError(kInvalidConfiguration, reason);
}

/// In the words of torch's own kernels, which libraries match.
inline std::string notImplementedFor(std::string_view op, const Tensor& tensor) {
  const std::string device = nameOf(c10::kPrivateUse1);
  return c10::str(
      '"', op, '_', device, "\" not implemented for '", tensor.scalar_type(),
      "'. The CPU may have this kernel, but ", deviceAlias(), " does not.");
}

} // namespace openreg::rules
