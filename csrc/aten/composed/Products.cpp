// Matrix products that the CPU lacks: with a wider result, and with weights of four bits.
// Each converts its operands and calls the ordinary product.
#include <ATen/ops/addmm.h>
#include <ATen/ops/baddbmm.h>
#include <ATen/ops/stack.h>

#include "aten/composed/Composed.h"

namespace openreg {
namespace {

using at::Tensor;
using c10::Scalar;
using c10::ScalarType;

// A result of the operands' dtype, or of float32 from 16-bit operands.

void checkOperands(const Tensor& left, const Tensor& right, ScalarType result) {
  const ScalarType dtype = left.scalar_type();
  TORCH_CHECK(
      right.scalar_type() == dtype, composedName(), ": input dtypes must be the same, but got ",
      dtype, " and ", right.scalar_type());
  TORCH_CHECK(
      result == dtype || (result == at::kFloat && (dtype == at::kHalf || dtype == at::kBFloat16)),
      composedName(), ": out_dtype must be the same as input dtype or fp32 for fp16/bf16 inputs, ",
      "but got ", result, " for ", dtype);
}

template <Tensor (Tensor::*multiply)(const Tensor&) const>
Tensor product(const Tensor& left, const Tensor& right, ScalarType result) {
  checkOperands(left, right, result);
  return (left.to(result).*multiply)(right.to(result));
}

template <Tensor (Tensor::*multiply)(const Tensor&) const>
Tensor& productOut(const Tensor& left, const Tensor& right, ScalarType result, Tensor& out) {
  return writeOut(out, product<multiply>(left, right, result));
}

template <auto* multiplyAdd>
Tensor sum(
    const Tensor& self,
    const Tensor& left,
    const Tensor& right,
    ScalarType result,
    const Scalar& beta,
    const Scalar& alpha) {
  checkOperands(left, right, result);
  if (self.scalar_type() != left.scalar_type()) {
    checkDtype(self, "self", result);
  }
  return multiplyAdd(self.to(result), left.to(result), right.to(result), beta, alpha);
}

template <auto* multiplyAdd>
Tensor& sumOut(
    const Tensor& self,
    const Tensor& left,
    const Tensor& right,
    ScalarType result,
    const Scalar& beta,
    const Scalar& alpha,
    Tensor& out) {
  return writeOut(out, sum<multiplyAdd>(self, left, right, result, beta, alpha));
}

// Weights of four bits. The packed tensor has CUDA's shape, but the order inside it is the
// device's own affair: here it is that of the argument, two weights to a byte, high bits first.

constexpr int64_t kTileRows = 8;
constexpr int64_t kTileColumns = 16;
constexpr int64_t kTileWords = 32; // For two tiles.

Tensor packInt4(const Tensor& weight, int64_t innerTiles) {
  checkDims(weight, "self", 2);
  checkDtype(weight, "self", at::kByte);
  TORCH_CHECK(
      innerTiles == 2 || innerTiles == 4 || innerTiles == 8, composedName(),
      ": expected 'innerKTiles' to be 2, 4 or 8, but got ", innerTiles);
  const int64_t columns = weight.size(1) * 2;
  const int64_t step = innerTiles * kTileColumns;
  TORCH_CHECK(
      weight.size(0) % kTileRows == 0 && columns % step == 0, composedName(),
      ": expected the shape of 'self' to be a multiple of [", kTileRows, ", ", step / 2,
      "], but got ", weight.sizes());
  return weight.clone(at::MemoryFormat::Contiguous)
      .view(at::kInt)
      .view({weight.size(0) / kTileRows, columns / step, kTileWords, innerTiles / 2});
}

/// `input` times the transposed weights. Each is `(bits - 8) * scale + zero`, with a scale and a
/// zero for each group of neighbours in a row.
Tensor int4Product(
    const Tensor& input, const Tensor& packed, int64_t groupSize, const Tensor& scalesAndZeros) {
  checkDims(input, "self", 2);
  checkFloating(input, "self");
  checkDims(packed, "mat2", 4);
  checkDtype(packed, "mat2", at::kInt);
  const int64_t rows = packed.size(0) * kTileRows;
  const int64_t columns = packed.size(1) * packed.size(3) * 2 * kTileColumns;
  checkShape(input, "self", {input.size(0), columns});
  TORCH_CHECK(
      groupSize > 0 && columns % groupSize == 0, composedName(),
      ": expected 'qGroupSize' to divide ", columns, ", but got ", groupSize);
  const int64_t groups = columns / groupSize;
  checkShape(scalesAndZeros, "qScaleAndZeros", {groups, rows, 2});
  checkDtype(scalesAndZeros, "qScaleAndZeros", input.scalar_type());

  const Tensor wide = widened(input);
  const Tensor bytes = packed.contiguous().view(at::kByte);
  const Tensor byRow = scalesAndZeros.transpose(0, 1);
  const Tensor weights = at::stack({bytes.bitwise_right_shift(4), bytes.bitwise_and(0xF)}, -1)
                             .view({rows, groups, groupSize})
                             .to(wide.scalar_type())
                             .sub_(8)
                             .mul_(byRow.narrow(2, 0, 1))
                             .add_(byRow.narrow(2, 1, 1));
  return narrowed(wide.mm(weights.view({rows, columns}).t()), input.scalar_type());
}

} // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  m.impl("mm.dtype", composed<product<&Tensor::mm>>());
  m.impl("mm.dtype_out", composed<productOut<&Tensor::mm>>());
  m.impl("bmm.dtype", composed<product<&Tensor::bmm>>());
  m.impl("bmm.dtype_out", composed<productOut<&Tensor::bmm>>());
  m.impl("addmm.dtype", composed<sum<&at::_ops::addmm::call>>());
  m.impl("addmm.dtype_out", composed<sumOut<&at::_ops::addmm::call>>());
  m.impl("baddbmm.dtype", composed<sum<&at::_ops::baddbmm::call>>());
  m.impl("baddbmm.dtype_out", composed<sumOut<&at::_ops::baddbmm::call>>());
  m.impl("_convert_weight_to_int4pack", composed<packInt4>());
  m.impl("_weight_int4pack_mm", composed<int4Product>());
}

} // namespace openreg
