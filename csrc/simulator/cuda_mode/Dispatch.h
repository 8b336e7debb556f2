/// Note [CUDA mode in the dispatcher]
///
/// A tensor never really has a CUDA device in this mode: one can only be asked for, through an
/// operator's `Device` argument. Rewriting that argument in the dispatcher covers every caller
/// (Python, TorchScript, C++) on every thread, which a `TorchFunctionMode` would not.
///
/// The same holds for a fake tensor: it has the device's dispatch keys, so that it takes the paths
/// that a real one does, and only Python is told that it is CUDA's.
#pragma once

#include "aten/rules/Rules.h"

namespace openreg::cuda_mode {

/// While the result lives, operators take a CUDA device to mean openreg's, and CUDA's rules hold.
Registrations overrideDispatch();

} // namespace openreg::cuda_mode
