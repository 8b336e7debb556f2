#include "simulator/cards/Tf32.h"

#include <ATen/Context.h>

#include <bit>
#include <cmath>
#include <span>

namespace openreg::cards {
namespace {

using at::Tensor;

bool allowsTf32(at::Float32Op op) {
  return at::globalContext().float32Precision(at::Float32Backend::CUDA, op) ==
      at::Float32Precision::TF32;
}

/// To the nearest, with ties away from zero.
Tensor roundToTf32(const Tensor& factor) {
  Tensor rounded = factor.clone(); // Dense, whatever its layout.
  const size_t count = rounded.nbytes() / sizeof(float);
  for (float& value : std::span(static_cast<float*>(rounded.mutable_data_ptr()), count)) {
    const auto nearest = std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x1000) & ~0x1FFFU);
    value = std::isnan(value) ? value : nearest;
  }
  return rounded;
}

bool hasFloats(const Tensor& factor) {
  return factor.layout() == at::kStrided && !factor.is_nested() && factor.dim() >= 2 &&
      (factor.scalar_type() == at::kFloat || factor.scalar_type() == at::kComplexFloat);
}

} // namespace

bool productsUseTf32() {
  return allowsTf32(at::Float32Op::MATMUL);
}

bool computeInTf32(const HostCall& call, c10::function_ref<void()> next) {
  const std::string_view names = call.plan.rule.fact("tf32");
  if (names.empty()) {
    return false;
  }
  const c10::FunctionSchema& schema = call.op.schema();
  const std::span arguments = std::span(call.stack).last(call.plan.argumentCount);
  std::vector<c10::IValue*> factors;
  for (const std::string_view name : c10::split(names, ' ')) {
    factors.push_back(&arguments[schema.argumentIndexWithName(name).value()]);
    if (!hasFloats(factors.back()->toTensor())) {
      return false;
    }
  }
  const Tensor first = factors.front()->toTensor();
  const Tensor last = factors.back()->toTensor();
  // Depthwise convolutions and products with a vector have kernels without tensor cores.
  if (const auto groups = schema.argumentIndexWithName("groups")) {
    const bool usesCudnn = at::globalContext().userEnabledCuDNN();
    if (!(usesCudnn ? allowsTf32(at::Float32Op::CONV) : productsUseTf32()) ||
        (arguments[*groups].toInt() > 1 && last.size(1) == 1)) {
      return false;
    }
  } else if (!productsUseTf32() || std::min({first.size(-2), first.size(-1), last.size(-1)}) == 1) {
    return false;
  }
  for (c10::IValue* factor : factors) {
    *factor = roundToTf32(factor->toTensor());
  }
  next();
  // The gradient of a convolution's bias is a plain sum.
  if (factors.size() == 3 && call.stack.back().isTensor() &&
      call.stack.back().toTensor().defined()) {
    call.stack.back().toTensor().copy_(first.transpose(0, 1).flatten(1).sum(1));
  }
  return true;
}

} // namespace openreg::cards
