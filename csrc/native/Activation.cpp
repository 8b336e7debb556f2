// ReLU. It is not structured, so each variant builds its own iterator; its backward is.
#include "native/Kernels.h"
#include "native/Operators.h"

namespace openreg::native {

at::Tensor relu(const at::Tensor& self) {
  const at::Tensor allocateForMe;
  const auto iter =
      at::TensorIteratorConfig().add_output(allocateForMe).add_const_input(self).build();
  OPENREG_KERNEL(reluKernel)(iter);
  return iter.output();
}

at::Tensor& relu_(at::Tensor& self) {
  OPENREG_KERNEL(reluKernel)(at::TensorIterator::unary_op(self, self));
  return self;
}

TORCH_IMPL_FUNC(threshold_backward_grad_input)
(const at::Tensor& /*gradOutput*/,
 const at::Tensor& /*self*/,
 const at::Scalar& threshold,
 const at::Tensor& /*gradInput*/) {
  OPENREG_KERNEL(thresholdBackwardKernel)(*this, threshold);
}

} // namespace openreg::native
