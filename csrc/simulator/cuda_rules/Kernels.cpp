#include "simulator/cuda_rules/Kernels.h"

#include <ATen/ops/softplus.h>
#include <ATen/ops/softplus_backward.h>
#include <torch/csrc/autograd/function.h>

#include "aten/composed/Composed.h"
#include "aten/fallback/Arguments.h"
#include "aten/fallback/Fallback.h"
#include "aten/rules/Vocabulary.h"
#include "runtime/Profile.h"

namespace openreg::rules {
namespace {

/// log_sigmoid is softplus with a `beta` of -1. Past this threshold it equals its argument.
double linearFrom(const Tensor& input) {
  return hasDtype(input, {Double}) ? 40 : 20;
}

Tensor tensorArgument(const c10::OperatorHandle& op, c10::Stack& stack, const char* name) {
  const c10::IValue* const value = findArgument(op, stack, name);
  return value != nullptr ? tensorOf(*value) : Tensor();
}

} // namespace

void fused(const c10::OperatorHandle& op, c10::Stack& stack, Next /*own*/) {
  fallback(op, &stack);
}

void logSigmoid(const c10::OperatorHandle& op, c10::Stack& stack, Next /*own*/) {
  const ComposedScope scope(op, stack);
  const Tensor input = torch::jit::pop(stack).toTensor();
  torch::jit::push(stack, at::softplus(input, -1, linearFrom(input)), input.new_empty({0}));
}

void logSigmoidBackward(const c10::OperatorHandle& op, c10::Stack& stack, Next /*own*/) {
  const ComposedScope scope(op, stack);
  Tensor gradient;
  Tensor input;
  Tensor buffer;
  torch::jit::pop(stack, gradient, input, buffer);
  torch::jit::push(stack, at::softplus_backward(gradient, input, -1, linearFrom(input)));
}

void batchNorm(const c10::OperatorHandle& op, c10::Stack& stack, Next own) {
  const Tensor mean = tensorArgument(op, stack, "running_mean");
  const Tensor variance = tensorArgument(op, stack, "running_var");
  const double eps = findArgument(op, stack, "eps")->toDouble();
  own();
  const ComposedScope scope(op);
  const auto results = std::span(stack).last(op.schema().returns().size());
  if (results[1].toTensor().numel() == 0 && mean.defined() && variance.defined()) {
    const c10::ScalarType dtype = hasDtype(mean, {Double}) ? Double : Float;
    results[1] = mean.to(dtype, /*non_blocking=*/false, /*copy=*/true);
    results[2] = variance.to(dtype, /*non_blocking=*/false, /*copy=*/true).add_(eps).rsqrt_();
  } else {
    results[1] = widened(results[1].toTensor());
    results[2] = widened(results[2].toTensor());
  }
}

void embeddingBag(const c10::OperatorHandle& op, c10::Stack& stack, Next own) {
  constexpr int64_t kMaximum = 2;
  const Tensor indices = tensorArgument(op, stack, "indices");
  const int64_t mode = findArgument(op, stack, "mode")->toInt();
  own();
  const ComposedScope scope(op);
  const auto results = std::span(stack).last(4);
  if (mode != kMaximum) {
    results[3] = results[3].toTensor().new_empty({0});
  }
  if (results[1].toTensor().numel() == 0) { // The CPU's backward works the bags out if it has none.
    results[1] = results[1].toTensor().new_empty({indices.numel()}).resize_({0});
  }
}

void fold(const c10::OperatorHandle& op, c10::Stack& stack, Next /*own*/) {
  static const auto foldInto = findOperator("aten::col2im.out");
  const ComposedScope scope(op, stack);
  const Tensor columns = tensorArgument(op, stack, "self");
  stack.emplace_back(columns.new_empty(columns.sizes()).resize_({0}));
  foldInto.callBoxed(stack);
}

void convertWhileReading(const c10::OperatorHandle& op, c10::Stack& stack, Next own) {
  const c10::ScalarType dtype = tensorArgument(op, stack, "self").scalar_type();
  if (c10::isIntegralType(dtype, /*includeBool=*/true) && profile().hasCudasFootprint()) {
    fallback(op, &stack); // Its scratch space is not counted.
  } else {
    own();
  }
}

void stepOfRenorm(const c10::OperatorHandle& op, c10::Stack& stack, Next own) {
  c10::IValue& dtype = stack.back(); // The last argument of both operators.
  if (!dtype.isNone() && c10::toRealValueType(dtype.toScalarType()) == Double) {
    const Tensor input = tensorArgument(op, stack, "self");
    const auto node = torch::autograd::get_current_node();
    if (hasDtype(input, {Float, ComplexFloat}) && node && node->name() == "RenormBackward0") {
      dtype = input.scalar_type();
    }
  }
  own();
}

void leastSquares(const c10::OperatorHandle& op, c10::Stack& stack, Next own) {
  *findArgument(op, stack, "driver") = "gels";
  own();
}

} // namespace openreg::rules
