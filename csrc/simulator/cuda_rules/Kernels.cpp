#include "simulator/cuda_rules/Kernels.h"

#include <ATen/ops/softplus.h>
#include <ATen/ops/softplus_backward.h>

#include "aten/composed/Composed.h"
#include "aten/fallback/Fallback.h"
#include "aten/rules/Vocabulary.h"

namespace openreg::rules {
namespace {

/// log_sigmoid is softplus with a `beta` of -1. Past this threshold it equals its argument.
double linearFrom(const Tensor& input) {
  return hasDtype(input, {Double}) ? 40 : 20;
}

/// Null if the operator has no such argument.
c10::IValue* findArgument(const c10::OperatorHandle& op, c10::Stack& stack, const char* name) {
  const std::optional<int> position = op.schema().argumentIndexWithName(name);
  const size_t count = op.schema().arguments().size();
  return position ? &torch::jit::peek(stack, *position, count) : nullptr;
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

/// The CPU's kernel wants the statistics in the dtype of the parameters, or else of the input.
void batchNormBackward(const c10::OperatorHandle& op, c10::Stack& stack, Next own) {
  for (const char* model : {"weight", "running_mean", "input"}) {
    if (const Tensor tensor = tensorArgument(op, stack, model); tensor.defined()) {
      for (const char* name : {"save_mean", "save_invstd", "save_var"}) {
        if (const Tensor saved = tensorArgument(op, stack, name); saved.defined()) {
          *findArgument(op, stack, name) = narrowed(saved, tensor.scalar_type());
        }
      }
      break;
    }
  }
  own();
}

void leastSquares(const c10::OperatorHandle& op, c10::Stack& stack, Next own) {
  *findArgument(op, stack, "driver") = "gels";
  own();
}

} // namespace openreg::rules
