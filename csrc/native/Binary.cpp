// Binary operators. Their `meta` has broadcast the inputs and chosen the dtype, and left the
// result in `*this`, which is a TensorIterator.
#include <ATen/ops/add_cpu_dispatch.h>
#include <ATen/ops/mul_cpu_dispatch.h>

#include "native/Grid.h"
#include "native/Kernels.h"
#include "native/Operators.h"
#include "native/minimal/Factory.h"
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

bool hasItsMemory(const at::Tensor& tensor) {
  return (tensor.storage_offset() + tensor.numel()) * tensor.itemsize() <=
      tensor.storage().nbytes();
}

/// Whether there is nothing to broadcast, promote, reorder or share out among threads.
bool areSmallAndAlike(const at::Tensor& a, const at::Tensor& b) {
  const c10::ScalarType dtype = a.scalar_type();
  return dtype == b.scalar_type() && c10::isFloatingType(dtype) && a.itemsize() > 1 &&
      !a.is_cpu() && !b.is_cpu() && a.sizes() == b.sizes() && a.numel() > 0 &&
      a.numel() < at::internal::GRAIN_SIZE && a.is_contiguous() && b.is_contiguous() &&
      hasItsMemory(a) && hasItsMemory(b);
}

} // namespace

std::optional<at::Tensor> add_shortcut(
    const at::Tensor& self, const at::Tensor& other, const at::Scalar& alpha) {
  if (!alpha.isIntegral(/*includeBool=*/false) || !alpha.equal(1) ||
      !areSmallAndAlike(self, other)) {
    return std::nullopt;
  }
  at::Tensor out = allocate(self.sizes(), self.scalar_type(), std::nullopt);
  OPENREG_KERNEL(addAlikeKernel)(out, self, other);
  return out;
}

std::optional<at::Tensor> mul_shortcut(const at::Tensor& self, const at::Tensor& other) {
  if (!areSmallAndAlike(self, other)) {
    return std::nullopt;
  }
  at::Tensor out = allocate(self.sizes(), self.scalar_type(), std::nullopt);
  OPENREG_KERNEL(mulAlikeKernel)(out, self, other);
  return out;
}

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
