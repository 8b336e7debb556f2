// Softmax: an operator whose kernel takes only contiguous tensors.
#include <ATen/WrapDimUtils.h>
#include <ATen/ops/empty_like.h>

#include "native/minimal/Factory.h"
#include "native/Kernels.h"
#include "native/Operators.h"

namespace openreg::native {

TORCH_IMPL_FUNC(_softmax_out)
(const at::Tensor& self, int64_t dim, bool halfToFloat, const at::Tensor& out) {
  TORCH_CHECK(
      !halfToFloat, "softmax with half to float conversion is not supported for ",
      self.scalar_type(), " input");
  if (self.numel() == 0) {
    return;
  }
  checkedExtent(self);
  checkedExtent(out);
  const at::Tensor result =
      out.is_contiguous() ? out : at::empty_like(out, at::MemoryFormat::Contiguous);
  OPENREG_WIDE_KERNEL(softmaxKernel)(
      self.contiguous(), at::maybe_wrap_dim(dim, self.dim()), result);
  if (!result.is_same(out)) {
    out.copy_(result);
  }
}

} // namespace openreg::native
