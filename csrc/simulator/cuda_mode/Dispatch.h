/// Note [CUDA mode in the dispatcher]
///
/// A tensor never really has a CUDA device in this mode: one can only be asked for, through an
/// operator's `Device` argument. Rewriting that argument in the dispatcher covers every caller
/// (Python, TorchScript, C++) on every thread, which a `TorchFunctionMode` would not.
#pragma once

#include "aten/rules/Rules.h"

namespace openreg::cuda_mode {

/// While the result lives, operators take a CUDA device to mean openreg's, and CUDA's rules hold.
Registrations overrideDispatch();

} // namespace openreg::cuda_mode
