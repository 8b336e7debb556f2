#include "simulator/cuda_rules/Tf32.h"

#include <ATen/Context.h>
#include <ATen/ops/eye.h>
#include <c10/util/env.h>

#include <span>

#include "aten/fallback/Chain.h"
#include "runtime/handlers/StartObserver.h"
#include "simulator/cards/Card.h"
#include "simulator/cuda_rules/CudaRules.h"
#include "simulator/cuda_rules/Tf32Rounding.h"

namespace openreg::rules {
namespace {

bool allowsTf32(at::Float32Op op) {
  // NVIDIA's libraries read this. torch's own guard holds only for cuBLAS.
  static const bool isOverridden = c10::utils::get_env("NVIDIA_TF32_OVERRIDE") == "0";
  if (isOverridden || (op == at::Float32Op::MATMUL && at::NoTF32Guard::should_disable_tf32())) {
    return false;
  }
  return cards::cardOrDefault().has(Feature::Tf32) &&
      at::globalContext().float32Precision(at::Float32Backend::CUDA, op) ==
      at::Float32Precision::TF32;
}

bool hasFloats(const Tensor& factor) {
  return hasDtype(factor, {Float, ComplexFloat}) && factor.layout() == at::kStrided &&
      !factor.is_nested() && factor.dim() >= 2;
}

/// Replaces the factors of a product with few rows by an identity matrix and their product, which
/// leaves the bias, the scales and the result to the operator. Returns whether it did.
bool multiplyAhead(c10::IValue& left, c10::IValue& right) {
  if (!hasFewRows(left.toTensor(), right.toTensor())) {
    return false;
  }
  const Tensor product = multiplyInPanels(left.toTensor(), right.toTensor());
  if (!product.isfinite().all().item<bool>()) { // The identity's zeros would spread a NaN.
    return false;
  }
  left = at::eye(product.size(0), product.options());
  right = product;
  return true;
}

void computeInTf32(const CudaRule& rule, const HostCall& call, Next next) {
  const std::span<c10::IValue> arguments = call.arguments();
  if (!rule.usesTf32({.arguments = c10::ArrayRef(arguments.data(), arguments.size())})) {
    next();
    return;
  }
  const Tensor first = arguments[*rule.tf32Factors.begin()].toTensor();
  const bool isDone = !isComputedElsewhere(call) &&
      multiplyAhead(arguments[rule.tf32Factors.begin()[0]], arguments[rule.tf32Factors.begin()[1]]);
  if (!isDone) {
    for (const size_t position : rule.tf32Factors) {
      arguments[position] = roundToTf32(arguments[position].toTensor());
    }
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
