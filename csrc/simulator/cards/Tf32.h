/// TF32: tensor cores keep ten bits of each float32 factor's fraction, and add up in float32.
#pragma once

#include "aten/fallback/Executor.h"

namespace openreg::cards {

/// Whether torch's flags let matrix products use it.
bool productsUseTf32();

/// Returns true if it has computed `call`, by `next`, from rounded factors.
bool computeInTf32(const HostCall& call, c10::function_ref<void()> next);

} // namespace openreg::cards
