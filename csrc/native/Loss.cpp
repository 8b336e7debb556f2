// Mean squared error: an operator made of several launches, with a temporary between them.
#include <ATen/core/Reduction.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/sum.h>

#include "native/Kernels.h"
#include "native/Operators.h"

namespace openreg::native {

TORCH_IMPL_FUNC(mse_loss_out)
(const at::Tensor& self, const at::Tensor& target, int64_t reduction, const at::Tensor& out) {
  if (reduction == at::Reduction::None) {
    OPENREG_KERNEL(squaredErrorKernel)(*this);
    return;
  }
  // The temporary may be freed before the kernels have run: its memory is reused only by later
  // work on the same stream.
  const at::Tensor allocateForMe;
  const auto errors = at::TensorIterator::borrowing_binary_op(allocateForMe, self, target);
  OPENREG_KERNEL(squaredErrorKernel)(errors);
  at::Tensor total = out;
  at::sum_out(total, errors.output(), at::IntArrayRef());
  if (reduction == at::Reduction::Mean) {
    OPENREG_KERNEL(meanErrorKernel)(at::TensorIterator::unary_op(total, total), errors.numel());
  }
}

at::Tensor& mse_loss_backward_out(
    const at::Tensor& gradOutput,
    const at::Tensor& self,
    const at::Tensor& target,
    int64_t reduction,
    at::Tensor& gradInput) {
  const auto iter = at::TensorIteratorConfig()
                        .add_output(gradInput)
                        .add_const_input(self)
                        .add_const_input(target)
                        .add_const_input(gradOutput)
                        .build();
  const int64_t count = reduction == at::Reduction::Mean ? self.numel() : 1;
  OPENREG_KERNEL(squaredErrorBackwardKernel)(iter, 2.0 / static_cast<double>(count));
  return gradInput;
}

at::Tensor mse_loss_backward(
    const at::Tensor& gradOutput,
    const at::Tensor& self,
    const at::Tensor& target,
    int64_t reduction) {
  at::Tensor gradInput = at::empty_like(self, at::MemoryFormat::Contiguous);
  return mse_loss_backward_out(gradOutput, self, target, reduction, gradInput);
}

} // namespace openreg::native
