/// Note [Temporaries]
///
/// CUDA's kernels and libraries take memory from the caching allocator while they run: workspaces,
/// contiguous copies and partial sums. On a card the same bytes are taken, and left untouched, so
/// that the peak is the card's.
#pragma once

#include <c10/util/SmallVector.h>

#include "runtime/Launch.h"
#include "simulator/cards/Card.h"

namespace openreg::cards {

struct Temporaries {
  c10::SmallVector<size_t, 4> sizes;
  bool usesCublas = false;
  size_t cudnnWorkspace = 0; ///< An estimate. cuDNN does without, if there is no room.
};

/// Call it before the task runs.
Temporaries temporariesOf(const Task& task, const Card& card);

} // namespace openreg::cards
