/// Note [Poison]
///
/// Moving unwritten elements is harmless, and indexing touches only some elements: a cache made by
/// `torch.empty` is filled and read that way. Which ones depends on the data. So before such an
/// operator runs, the unwritten elements of its tensors get a rare value, a NaN for every float,
/// and afterwards an element counts as written unless it holds that value.
#pragma once

#include <c10/core/ScalarType.h>

#include "simulator/sanitizer/WrittenBytes.h"

namespace openreg::sanitizer {

/// False if real data may well equal the poison. Such elements simply count as written.
bool canPoison(c10::ScalarType dtype);

// `base` is the allocation's device address. No work on it may be pending.

void poison(void* base, const WrittenBytes& written, const Region& region, c10::ScalarType dtype);
void markUnpoisoned(void* base, WrittenBytes& written, const Region& region, c10::ScalarType dtype);

} // namespace openreg::sanitizer
