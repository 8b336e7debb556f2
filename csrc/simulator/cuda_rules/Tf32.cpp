#include "simulator/cuda_rules/Tf32.h"

#include <ATen/Context.h>

#include <bit>
#include <cmath>
#include <span>

#include "aten/fallback/Chain.h"
#include "runtime/handlers/StartObserver.h"
#include "simulator/cards/Card.h"
#include "simulator/cuda_rules/CudaRules.h"

namespace openreg::rules {
namespace {

bool allowsTf32(at::Float32Op op) {
  return cards::cardOrDefault().has(Feature::Tf32) &&
      at::globalContext().float32Precision(at::Float32Backend::CUDA, op) ==
      at::Float32Precision::TF32;
}

bool hasFloats(const Tensor& factor) {
  return hasDtype(factor, {Float, ComplexFloat}) && factor.layout() == at::kStrided &&
      !factor.is_nested() && factor.dim() >= 2;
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

void computeInTf32(const CudaRule& rule, const HostCall& call, Next next) {
  const std::span<c10::IValue> arguments = call.arguments();
  if (!rule.usesTf32({.arguments = c10::ArrayRef(arguments.data(), arguments.size())})) {
    next();
    return;
  }
  const Tensor first = arguments[*rule.tf32Factors.begin()].toTensor();
  for (const size_t position : rule.tf32Factors) {
    arguments[position] = roundToTf32(arguments[position].toTensor());
  }
  next();
  if (rule.op.starts_with("aten::convolution_backward")) { // The bias's gradient is a plain sum.
    if (const Tensor& gradBias = tensorOf(call.results().back()); gradBias.defined()) {
      gradBias.copy_(first.transpose(0, 1).flatten(1).sum(1));
    }
  }
}

struct Tf32Rounding final : FallbackHandler, StartObserver {
  Tf32Rounding() : FallbackHandler(Tier::Numbers) {}

  void onStart() override {
    if (profile().card != nullptr) {
      fallbackHandlers.attach(*this);
    }
  }

  FallbackStep stepFor(const c10::OperatorHandle& op) override {
    const CudaRule* const rule = findCudaRule(op);
    if (rule == nullptr || rule->usesTf32 == nullptr) {
      return nullptr;
    }
    return [rule](const HostCall& call, Next next) { computeInTf32(*rule, call, next); };
  }
};

const bool tf32RoundingIsAttached = startObservers.attach(*new Tf32Rounding());

} // namespace

/// A product with a vector has a kernel without tensor cores.
bool productUsesTf32(const Tensor& left, const Tensor& right) {
  return hasFloats(left) && hasFloats(right) && allowsTf32(at::Float32Op::MATMUL) &&
      std::min({left.size(-2), left.size(-1), right.size(-1)}) > 1;
}

/// So has a depthwise convolution.
bool convolutionUsesTf32(const Tensor& input, const Tensor& weight, int64_t groups) {
  const bool usesCudnn = at::globalContext().userEnabledCuDNN();
  return hasFloats(input) && hasFloats(weight) && !(groups > 1 && weight.size(1) == 1) &&
      allowsTf32(usesCudnn ? at::Float32Op::CONV : at::Float32Op::MATMUL);
}

} // namespace openreg::rules
