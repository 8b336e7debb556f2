#pragma once

#include "simulator/triton/Lanes.h"

namespace openreg::triton {

/// One of the mathematical functions of CUDA's libdevice, named as in `erf.f64`, or null. All of
/// their operands and results are doubles.
Function findInLibdevice(std::string_view name);

} // namespace openreg::triton
