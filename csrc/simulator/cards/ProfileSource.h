/// Works out the device's profile from `OPENREG_GPU` and CUDA mode. See Note [The device profile].
#pragma once

namespace openreg::cards {

/// Throws if the driver has not started, and `OPENREG_GPU` names no card.
void checkChoice();

/// `countHidden` tells how many devices the mode hides, and must not throw.
void enterCudaLevel(int (*countHidden)());
void leaveCudaLevel();

} // namespace openreg::cards
