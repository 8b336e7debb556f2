#pragma once

#include "aten/rules/Rules.h"

namespace openreg::cuda_mode {

/// cuDNN keeps what a recurrent layer's backward needs only in training mode.
void restrictRecurrentLayers(Registrations& registrations);

} // namespace openreg::cuda_mode
