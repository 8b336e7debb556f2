// Binary operators. Their `meta` has broadcast the inputs and chosen the dtype, and left the
// result in `*this`, which is a TensorIterator.
#include <ATen/ops/add_cpu_dispatch.h>
#include <ATen/ops/mul_cpu_dispatch.h>

#include "native/Grid.h"
#include "native/Kernels.h"
#include "native/Operators.h"
#include "native/minimal/WindowTensor.h"

namespace openreg::native {
namespace {

/// Which half of a complex product is fused with its sum is the compiler's choice, and builds of
/// torch differ in it. Only the CPU's own kernel is sure to give the CPU's bits.
template <typename Kernel>
void launchComplex(std::string_view op, const at::TensorIteratorBase& iter, const Kernel& kernel) {
  if (iter.numel() == 0) {
    return;
  }
  const auto capture = [](const at::Tensor& tensor) {
    return tensor.is_cpu() ? snapshotOf(tensor) : overWindow(tensor);
  };
  const Operands operands(iter);
  at::Tensor out = writableOverWindow(iter.output());
  launch(
      {op, operands.reads, operands.writes}, currentStream(),
      [kernel, out, a = capture(iter.input(0)), b = capture(iter.input(1))]() mutable {
        const BareDispatch bare;
        kernel(out, a, b);
      });
}

void launchComplexSum(const at::TensorIteratorBase& iter, const at::Scalar& alpha) {
  if (iter.common_dtype() == at::kComplexFloat) {
    alpha.toComplexFloat(); // Throws now if it does not fit.
  }
  launchComplex("aten::add", iter, [alpha](auto& out, const auto& a, const auto& b) {
    at::cpu::add_out(out, a, b, alpha);
  });
}

} // namespace

// LITERALINCLUDE START: structured.
TORCH_IMPL_FUNC(add_out)
(const at::Tensor& /*self*/,
 const at::Tensor& /*other*/,
 const at::Scalar& alpha,
 const at::Tensor& /*out*/) {
  if (at::isComplexType(common_dtype())) {
    launchComplexSum(*this, alpha);
  } else {
    OPENREG_KERNEL(addKernel)(*this, alpha);
  }
}
// LITERALINCLUDE END: structured.

TORCH_IMPL_FUNC(mul_out)
(const at::Tensor& /*self*/, const at::Tensor& /*other*/, const at::Tensor& /*out*/) {
  if (at::isComplexType(common_dtype())) {
    launchComplex("aten::mul", *this, &at::cpu::mul_out);
  } else {
    OPENREG_KERNEL(mulKernel)(*this);
  }
}

} // namespace openreg::native
