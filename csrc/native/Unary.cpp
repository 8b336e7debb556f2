// Unary operators.
#include <ATen/ops/abs_native.h>

#include "native/Kernels.h"
#include "native/Operators.h"

namespace openreg::native {

TORCH_IMPL_FUNC(neg_out)(const at::Tensor& /*self*/, const at::Tensor& /*out*/) {
  OPENREG_KERNEL(negKernel)(*this);
}

TORCH_IMPL_FUNC(reciprocal_out)(const at::Tensor& /*self*/, const at::Tensor& /*out*/) {
  OPENREG_KERNEL(reciprocalKernel)(*this);
}

// LITERALINCLUDE START: stub-operator.
/// PyTorch's own function checks the arguments and calls `absStub`. See AbsStub.cpp.
at::Tensor& abs_out(const at::Tensor& self, at::Tensor& out) {
  return at::native::abs_out(self, out);
}
// LITERALINCLUDE END: stub-operator.

void absStub(at::TensorIteratorBase& iter) {
  if (iter.dtype() == at::kBool) { // CUDA takes it, although the CPU does not.
    iter.output().copy_(iter.input());
    return;
  }
  OPENREG_KERNEL(absKernel)(iter);
}

} // namespace openreg::native
