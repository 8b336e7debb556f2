/// Batched and matrix-vector products of 16-bit floats. See Note [Half precision].
#pragma once

#include "simulator/widening/HostKernel.h"

namespace openreg::widening {

/// Null unless `op` is such a product.
HostKernel findProduct(const c10::OperatorHandle& op);

} // namespace openreg::widening
