#pragma once

#include <ATen/core/TensorBase.h>

#include <vector>

#include "sanitizer/Access.h"
#include "sanitizer/OpTraits.h"

namespace openreg::sanitizer {

/// Memory on a device, or pinned, that a launch uses.
struct Operand {
  char* base; ///< Of the allocation.
  int64_t size; ///< Of the allocation.
  Access access; ///< Its `work` is not set yet.
  /// Null unless it is a plain tensor on a device, the only kind whose elements are followed.
  const at::TensorBase* tensor;
};

/// The reads, then the writes. A sparse tensor gives its parts. Empty tensors and pageable memory
/// give nothing.
std::vector<Operand> operandsOf(const Launch& what, OpTraits traits);

} // namespace openreg::sanitizer
