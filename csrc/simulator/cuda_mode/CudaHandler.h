#pragma once

#include "runtime/Handler.h"

namespace openreg::cuda_mode {

/// Attached while the mode lasts. It applies CUDA's name, `CUDA_VISIBLE_DEVICES`, and the rules
/// that are checked in the fallback.
Handler& cudaHandler();

/// The machine's devices that `CUDA_VISIBLE_DEVICES` shows, in the program's order.
std::vector<int> visibleDevices(int count);

/// Makes an empty `CUDA_VISIBLE_DEVICES` show every device.
void ignoreEmptyVisibility(bool ignores);

} // namespace openreg::cuda_mode
