/// Once the products are fast, a training step spends longest on dropout's masks, which the CPU
/// draws on one thread through a virtual call for each element. This draws the same numbers inline.
#pragma once

#include "simulator/widening/HostKernel.h"

namespace openreg::widening {

/// Finds none if this build of torch draws in another way, as it does with MKL's generators.
HostKernel findBernoulli(const c10::OperatorHandle& op);

} // namespace openreg::widening
