/// The arithmetic of TF32, on CPU tensors. `Tf32.h` says when it applies.
#pragma once

#include <ATen/core/Tensor.h>

namespace openreg::rules {

/// A copy, rounded to the nearest, with ties away from zero.
at::Tensor roundToTf32(const at::Tensor& factor);

/// Whether these are matrices whose product would take less time than a rounded copy of `right`.
bool hasFewRows(const at::Tensor& left, const at::Tensor& right);

/// The product of two such matrices, both rounded. `right` is rounded a panel at a time, and each
/// panel is used while the processor's cache still holds it.
at::Tensor multiplyInPanels(const at::Tensor& left, const at::Tensor& right);

} // namespace openreg::rules
