/// Which devices `CUDA_VISIBLE_DEVICES` shows in CUDA mode.
#pragma once

#include <vector>

namespace openreg::cuda_mode {

/// Zero if the number of devices is unknown.
int countHiddenDevices();

/// The machine's devices that `CUDA_VISIBLE_DEVICES` shows, in the program's order.
std::vector<int> visibleDevices(int count);

/// Makes an empty `CUDA_VISIBLE_DEVICES` show every device.
void ignoreEmptyVisibility(bool ignores);

} // namespace openreg::cuda_mode
