// Matrix products: kernels that call a library. PyTorch lowers linear and matmul onto these.
//
// PORT(kernels): call your BLAS here.
// Ours is the one inside torch, whose only portable entry points take CPU tensors, so most kernels
// describe their matrices that way.
#include <ATen/Context.h>
#include <ATen/Dispatch.h>
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/OpMathType.h>
#include <ATen/ops/addmm_cpu_dispatch.h>
#include <ATen/ops/mm_cpu_dispatch.h>

#include <climits>
#include <cstring>

#include "native/HalfProducts.h"
#include "native/Operators.h"
#include "native/minimal/Factory.h"
#include "native/minimal/WindowTensor.h"
#include "runtime/Launch.h"
#include "runtime/Window.h"

/// Null unless torch exports its BLAS.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::weak, gnu::visibility("default")]] void sgemm_(
    const char* transposeA,
    const char* transposeB,
    const int* m,
    const int* n,
    const int* k,
    const float* alpha,
    const float* a,
    const int* lda,
    const float* b,
    const int* ldb,
    const float* beta,
    float* c,
    const int* ldc);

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

/// If not, the CPU's kernel may hand the product to oneDNN.
bool usesFullFloat32() {
  const auto precision =
      at::globalContext().float32Precision(at::Float32Backend::MKLDNN, at::Float32Op::MATMUL);
  return precision == at::Float32Precision::NONE || precision == at::Float32Precision::IEEE;
}

/// A float32 linear layer, as the very call that the CPU's kernel makes to MKL. For a single token,
/// describing the matrices as tensors would cost a tenth of the time. Returns false for other
/// calls.
bool launchLinear(
    const Launch& what,
    const at::Tensor& out,
    const at::Tensor* bias,
    const at::Tensor& x,
    const at::Tensor& weight) {
  static const bool hasMkl = sgemm_ != nullptr && at::hasMKL();
  const auto isMatrix = [](const at::Tensor& tensor) {
    return tensor.size(1) > 1 && tensor.numel() > 0 && tensor.numel() <= INT_MAX;
  };
  if (!hasMkl || out.scalar_type() != at::kFloat || !isMatrix(x) || !isMatrix(weight) ||
      !isMatrix(out) || x.strides() != c10::IntArrayRef{x.size(1), 1} ||
      out.strides() != c10::IntArrayRef{out.size(1), 1} ||
      weight.strides() != c10::IntArrayRef{1, weight.size(0)} || !usesFullFloat32()) {
    return false;
  }
  checkedExtent(x);
  checkedExtent(weight);
  checkedExtent(out);
  launch(
      what, currentStream(),
      [y = toWindow(out.mutable_data_ptr<float>()), input = toWindow(x.const_data_ptr<float>()),
       weights = toWindow(weight.const_data_ptr<float>()),
       row = bias != nullptr ? toWindow(bias->const_data_ptr<float>()) : nullptr,
       tokens = static_cast<int>(x.size(0)), inputs = static_cast<int>(x.size(1)),
       outputs = static_cast<int>(out.size(1))] {
        if (row != nullptr) {
          for (int64_t token = 0; token < tokens; ++token) {
            std::copy_n(row, outputs, y + (token * outputs));
          }
        }
        const float one = 1;
        const float beta = row != nullptr ? 1 : 0;
        // BLAS stores by column, so this computes the transpose.
        sgemm_(
            "t", "n", &outputs, &tokens, &inputs, &one, weights, &inputs, input, &inputs, &beta, y,
            &outputs);
      });
  return true;
}

/// See Note [Half precision]. Returns false if the library is better.
bool launchHalves(
    const Launch& what,
    const at::Tensor& out,
    const at::Tensor& bias,
    const at::Tensor& a,
    const at::Tensor& b,
    const at::Scalar& beta,
    const at::Scalar& alpha) {
  if (!prefersHalfProduct(a, b) || out.is_alias_of(a) || out.is_alias_of(b)) {
    return false;
  }
  launch(
      what, currentStream(),
      [c = writableOverWindow(out), bias = bias.defined() ? overWindow(bias) : bias,
       a = overWindow(a), b = overWindow(b), beta = beta.toFloat(),
       alpha = alpha.toFloat()] { multiplyHalves(c, bias, a, b, beta, alpha); });
  return true;
}

} // namespace

TORCH_IMPL_FUNC(mm_out)(const at::Tensor& self, const at::Tensor& mat2, const at::Tensor& out) {
  checkMatrices(self, mat2, out);
  const std::array<const at::TensorBase*, 2> inputs{&self, &mat2};
  const at::TensorBase* const output = &out;
  const Launch what{"aten::mm", inputs, output};
  if (launchLinear(what, out, nullptr, self, mat2) ||
      launchHalves(what, out, {}, self, mat2, 0, 1)) {
    return;
  }
  launch(
      what, currentStream(),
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
  if (launchHalves(what, out, self, mat1, mat2, beta, alpha)) {
    return;
  }
  if (isRowOf(self, out)) {
    // A linear layer. For a single token, having ATen broadcast the bias costs as much as a small
    // product does.
    checkedExtent(self);
    if (beta.equal(1) && alpha.equal(1) && launchLinear(what, out, &self, mat1, mat2)) {
      return;
    }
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
