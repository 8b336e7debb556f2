/// What a `layout` in the tables may say.
#pragma once

#include "aten/rules/Vocabulary.h"

namespace openreg::rules {

/// A dense layout, as the order of the dimensions from the outermost to the innermost. Any that it
/// leaves out come first, in their own order. A negative one counts from the end.
using DimensionOrder = c10::DimVector;

inline DimensionOrder rowMajor() {
  return {};
}

/// Of each matrix in a batch.
inline DimensionOrder columnMajor() {
  return {-1, -2};
}

inline DimensionOrder order(std::initializer_list<int64_t> dimensions) {
  return dimensions;
}

/// As `empty_like` would lay it out.
DimensionOrder like(const Tensor& tensor);

/// Channels last if `tensor` is, and otherwise row-major.
DimensionOrder memoryFormatOf(const Tensor& tensor);

c10::DimVector denseStrides(c10::IntArrayRef sizes, const DimensionOrder& order);

/// For the generated code. Rearranges a new result within its own memory, so that it takes no more.
void relayOut(const RuleCall& call, const Tensor& result, const DimensionOrder& order);

} // namespace openreg::rules
