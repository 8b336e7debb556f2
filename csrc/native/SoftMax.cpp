// Softmax: an operator whose kernel, the CPU's, writes only to a contiguous tensor.
#include <ATen/ops/_softmax_cpu_dispatch.h>
#include <ATen/ops/empty_like.h>

#include "native/Operators.h"
#include "native/minimal/WindowTensor.h"
#include "runtime/Launch.h"

namespace openreg::native {

TORCH_IMPL_FUNC(_softmax_out)
(const at::Tensor& self, int64_t dim, bool halfToFloat, const at::Tensor& out) {
  TORCH_CHECK(
      !halfToFloat, "softmax with half to float conversion is not supported for ",
      self.scalar_type(), " input");
  if (self.numel() == 0) {
    return;
  }
  const at::Tensor result =
      out.is_contiguous() ? out : at::empty_like(out, at::MemoryFormat::Contiguous);
  launch(
      {"aten::_softmax", {&self}, {&result}}, currentStream(),
      [from = overWindow(self), to = writableOverWindow(result), dim]() mutable {
        const BareDispatch bare;
        at::cpu::_softmax_out(to, from, dim, /*half_to_float=*/false);
      });
  if (!result.is_same(out)) {
    out.copy_(result);
  }
}

} // namespace openreg::native
