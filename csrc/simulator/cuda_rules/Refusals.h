/// What a refusal in the tables may use, besides `aten/rules/Vocabulary.h`.
#pragma once

#include <ATen/Context.h>

#include "aten/rules/Vocabulary.h"
#include "simulator/OperatorNames.h"
#include "simulator/cards/Card.h"

namespace openreg::rules {

inline bool has(Feature feature) {
  return cards::cardOrDefault().has(feature);
}

inline bool isDeterministic() {
  return at::globalContext().deterministicAlgorithms();
}

inline bool differInDtype(const Tensor& input, const Tensor& parameter) {
  return parameter.defined() && parameter.dtype() != input.dtype();
}

// The rest is for the generated code.

[[noreturn]] inline void throwMissing(const RuleCall& call) {
  C10_THROW_ERROR(
      NotImplementedError,
      c10::str(
          "Could not run '", withoutOverload(call.op),
          "' with arguments from the 'CUDA' backend. Only the CPU has this kernel."));
}

inline void alertIfDeterministic(const RuleCall& call) {
  if (isDeterministic()) {
    at::Context::alertNotDeterministic(c10::str(baseName(call.op), "_cuda"));
  }
}

inline void requireFeature(const RuleCall& call, Feature feature) {
  const Card& card = cards::cardOrDefault();
  const Capability oldest = cards::allFeatures()[static_cast<size_t>(feature)].oldest;
  TORCH_CHECK(
      card.has(feature), withoutOverload(call.op),
      " is only supported on CUDA devices with compute capability >= ", oldest.major, '.',
      oldest.minor, ", and the ", card.name, " has ", card.capability.major, '.',
      card.capability.minor, '.');
}

} // namespace openreg::rules
