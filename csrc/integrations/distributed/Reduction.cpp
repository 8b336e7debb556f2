#include "integrations/distributed/Reduction.h"

#include <ATen/ops/maximum.h>
#include <ATen/ops/minimum.h>
#include <ATen/ops/view_as_real.h>

#include <algorithm>
#include <array>

namespace openreg::distributed {
namespace {

using Op = c10d::ReduceOp;

const c10d::NCCLPreMulSumSupplement& supplementOf(const Op& op) {
  TORCH_CHECK_VALUE(op.supplement_, "ReduceOp.PREMUL_SUM needs a factor");
  return static_cast<const c10d::NCCLPreMulSumSupplement&>(*op.supplement_);
}

bool isReducible(c10::ScalarType dtype) {
  static constexpr std::array kDtypes{at::kBool, at::kByte,     at::kChar,  at::kInt,   at::kLong,
                                      at::kHalf, at::kBFloat16, at::kFloat, at::kDouble};
  return std::ranges::count(kDtypes, c10::toRealValueType(dtype)) > 0;
}

} // namespace

Reduction::Reduction(const Op& op, c10::ScalarType dtype, int ranks)
    : op_(op.op_), combiner_(op_ == Op::AVG || op_ == Op::PREMUL_SUM ? Op::SUM : op_) {
  TORCH_CHECK_VALUE(
      combiner_ == Op::SUM || op_ == Op::PRODUCT || op_ == Op::MIN || op_ == Op::MAX,
      "Cannot use ReduceOp.", name(), " with occl, nor with NCCL");
  TORCH_CHECK_TYPE(isReducible(dtype), "occl cannot reduce tensors of dtype ", dtype);
  TORCH_CHECK_VALUE(
      !c10::isComplexType(dtype) || combiner_ == Op::SUM, "Cannot use ReduceOp.", name(),
      " with complex tensors");
  if (op_ == Op::PREMUL_SUM) {
    TORCH_CHECK_TYPE(
        !c10::isIntegralType(dtype, /*includeBool=*/true),
        "ReduceOp.PREMUL_SUM needs floating-point tensors, but got ", dtype);
    factorIsTensor_ = supplementOf(op).tensor_factor.defined();
    factor_ = supplementOf(op).double_factor;
  } else if (op_ == Op::AVG) {
    TORCH_CHECK_TYPE(dtype != at::kBool, "Cannot use ReduceOp.AVG with boolean inputs");
    if (c10::toRealValueType(dtype) == at::kHalf) {
      factor_ = 1.0 / ranks; // The sum may overflow where the average does not.
    } else {
      divisor_ = ranks;
    }
  } else if (op_ == Op::SUM && dtype == at::kBool) {
    combiner_ = Op::MAX;
  }
}

Tensors Reduction::factorOf(const Op& op) {
  if (op.op_ == Op::PREMUL_SUM && supplementOf(op).tensor_factor.defined()) {
    return {supplementOf(op).tensor_factor};
  }
  return {};
}

std::string Reduction::name() const {
  static constexpr std::array kNames{"SUM",  "AVG", "PRODUCT", "MIN",        "MAX",
                                     "BAND", "BOR", "BXOR",    "PREMUL_SUM", "UNUSED"};
  return kNames.at(op_);
}

at::Tensor Reduction::numbers(const at::Tensor& tensor) {
  if (tensor.is_complex()) {
    return at::view_as_real(tensor);
  }
  return tensor.scalar_type() == at::kBool ? tensor.view(at::kByte) : tensor;
}

bool Reduction::scalesInput() const {
  return factorIsTensor_ || factor_ != 1;
}

void Reduction::before(const at::Tensor& values, const Tensors& reads) const {
  if (scalesInput()) {
    values.mul_(factorIsTensor_ ? reads.back().item() : c10::Scalar(factor_));
  }
}

void Reduction::combine(const at::Tensor& total, const at::Tensor& values) const {
  at::Tensor out = total;
  if (combiner_ == Op::SUM) {
    out.add_(values);
  } else if (combiner_ == Op::PRODUCT) {
    out.mul_(values);
  } else if (combiner_ == Op::MIN) {
    at::minimum_out(out, total, values);
  } else {
    at::maximum_out(out, total, values);
  }
}

void Reduction::after(const at::Tensor& total) const {
  if (divisor_ != 1 && total.is_floating_point()) {
    total.div_(divisor_);
  } else if (divisor_ != 1) {
    total.div_(divisor_, "trunc");
  }
}

} // namespace openreg::distributed
