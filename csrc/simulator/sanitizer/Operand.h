#pragma once

#include <ATen/core/TensorBase.h>

#include "simulator/sanitizer/Access.h"
#include "simulator/sanitizer/OpTraits.h"

namespace openreg::sanitizer {

struct Block;

/// Memory on a device, or pinned, that a launch uses.
struct Operand {
  /// A read of all of `region`.
  Operand(
      char* base,
      int64_t size,
      Region&& region,
      c10::IntArrayRef shape,
      c10::ScalarType dtype,
      c10::Device device)
      : base(base),
        size(size),
        access{
            .region = std::move(region),
            .writes = false,
            .indexed = false,
            .shape = c10::DimVector(shape),
            .dtype = dtype,
            .device = device} {}

  char* base; ///< Of the allocation.
  int64_t size; ///< Of the allocation.
  Access access; ///< Its `work` is not set yet.
  /// Null unless it is a plain tensor on a device, the only kind whose elements are followed.
  const at::TensorBase* tensor = nullptr;

  // Set by `Shadow::locate`.
  Block* block = nullptr;
  int64_t lead = 0; ///< From `base` to the first byte of that tensor's storage.
};

using Operands = c10::SmallVector<Operand, 4>;

/// The reads, then the writes. A sparse tensor gives its parts. Empty tensors and pageable memory
/// give nothing. Each device storage is taken for a whole allocation, until `Shadow::locate`.
Operands operandsOf(const Launch& what, OpTraits traits);

} // namespace openreg::sanitizer
