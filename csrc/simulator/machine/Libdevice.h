#pragma once

#include "simulator/machine/Lanes.h"

namespace openreg::machine {

/// One of the mathematical functions of CUDA's libdevice, named as in `erf.f64`, or null. All of
/// their operands and results are doubles.
Function findInLibdevice(std::string_view name);

} // namespace openreg::machine
