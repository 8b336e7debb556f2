// Binary operators. Their `meta` has broadcast the inputs and chosen the dtype, and left the
// result in `*this`, which is a TensorIterator.
#include "native/Kernels.h"
#include "native/Operators.h"

namespace openreg::native {

// LITERALINCLUDE START: structured.
TORCH_IMPL_FUNC(add_out)
(const at::Tensor& /*self*/,
 const at::Tensor& /*other*/,
 const at::Scalar& alpha,
 const at::Tensor& /*out*/) {
  OPENREG_KERNEL(addKernel)(*this, alpha);
}
// LITERALINCLUDE END: structured.

TORCH_IMPL_FUNC(mul_out)
(const at::Tensor& /*self*/, const at::Tensor& /*other*/, const at::Tensor& /*out*/) {
  OPENREG_KERNEL(mulKernel)(*this);
}

} // namespace openreg::native
