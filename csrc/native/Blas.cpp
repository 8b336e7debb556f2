// Matrix products: kernels that call a library. PyTorch lowers linear and matmul onto these.
//
// PORT(kernels): call your BLAS here.
// Ours is the one inside torch, whose only portable entry points take CPU tensors, so the kernels
// describe their matrices that way.
#include <ATen/Dispatch.h>
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/OpMathType.h>
#include <ATen/ops/addmm_cpu_dispatch.h>
#include <ATen/ops/mm_cpu_dispatch.h>

#include <cstring>

#include "native/Operators.h"
#include "native/minimal/Factory.h"
#include "native/minimal/WindowTensor.h"
#include "runtime/Launch.h"
#include "runtime/Window.h"

namespace openreg::native {
namespace {

// The library makes the checks below as well, but a kernel's failure would be reported late.

void checkMatrices(const at::Tensor& a, const at::Tensor& b, const at::Tensor& out) {
  TORCH_CHECK(
      a.dtype() == b.dtype(), "expected m1 and m2 to have the same dtype, but got: ", a.dtype(),
      " != ", b.dtype());
  at::assert_no_internal_overlap(out);
}

void checkBias(const at::Tensor& bias, const at::Tensor& out) {
  if (!at::is_expandable_to(bias.sizes(), out.sizes())) {
    bias.expand(out.sizes()); // Throws, in PyTorch's words.
  }
  at::assert_no_partial_overlap(out, bias);
}

void checkFactorFits(const at::Scalar& factor, c10::ScalarType dtype) {
  AT_DISPATCH_FLOATING_TYPES(
      at::toOpMathType(dtype), "addmm_openreg", [&] { factor.to<scalar_t>(); });
}

bool isRowOf(const at::Tensor& bias, const at::Tensor& out) {
  return bias.dim() == 1 && bias.size(0) == out.size(1) && out.numel() > 0 &&
      bias.is_contiguous() && out.is_contiguous() && !bias.is_alias_of(out);
}

} // namespace

TORCH_IMPL_FUNC(mm_out)(const at::Tensor& self, const at::Tensor& mat2, const at::Tensor& out) {
  checkMatrices(self, mat2, out);
  launch(
      {"aten::mm", {&self, &mat2}, {&out}}, currentStream(),
      [a = overWindow(self), b = overWindow(mat2), c = writableOverWindow(out)]() mutable {
        const BareDispatch bare;
        at::cpu::mm_out(c, a, b);
      });
}

TORCH_IMPL_FUNC(addmm_out)
(const at::Tensor& self,
 const at::Tensor& mat1,
 const at::Tensor& mat2,
 const at::Scalar& beta,
 const at::Scalar& alpha,
 const at::Tensor& out) {
  checkMatrices(mat1, mat2, out);
  checkBias(self, out);
  checkFactorFits(beta, out.scalar_type());
  checkFactorFits(alpha, out.scalar_type());
  const std::array<const at::TensorBase*, 3> inputs{&mat1, &mat2, &self};
  const size_t inputsRead = beta.equal(0) ? 2 : 3; // BLAS ignores the bias then, even a NaN.
  const at::TensorBase* const output = &out;
  const Launch what{"aten::addmm", {inputs.data(), inputsRead}, output};
  if (isRowOf(self, out)) {
    // A linear layer. For a single token, having ATen broadcast the bias costs as much as a small
    // product does.
    checkedExtent(self);
    launch(
        what, currentStream(),
        [row = toWindow(self.const_data_ptr()), size = self.nbytes(), a = overWindow(mat1),
         b = overWindow(mat2), c = writableOverWindow(out), beta, alpha]() mutable {
          for (size_t offset = 0; offset < c.nbytes(); offset += size) {
            std::memcpy(static_cast<char*>(c.mutable_data_ptr()) + offset, row, size);
          }
          const BareDispatch bare;
          at::cpu::addmm_(c, a, b, beta, alpha);
        });
    return;
  }
  launch(
      what, currentStream(),
      [bias = overWindow(self), a = overWindow(mat1), b = overWindow(mat2),
       c = writableOverWindow(out), beta, alpha]() mutable {
        const BareDispatch bare;
        at::cpu::addmm_out(c, bias, a, b, beta, alpha);
      });
}

} // namespace openreg::native
