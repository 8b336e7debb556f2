/// Which `nn.Module` a thread is working for, in the forward pass and in the backward pass.
#pragma once

#include <cstdint>

namespace openreg::fit {

/// Python numbers the modules.
using ModuleId = int32_t;
constexpr ModuleId kNoModule = 0;

/// Says whose `forward` this thread is running from now on.
void setModule(ModuleId module);

/// That module. Without one, in a backward pass, the module that made the running node.
ModuleId currentModule();

/// Whether this thread is adding a gradient to a leaf's `.grad`.
bool isAccumulatingGradient();

} // namespace openreg::fit
