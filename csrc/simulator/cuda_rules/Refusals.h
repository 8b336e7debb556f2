/// What a refusal in the tables may use, besides `aten/rules/Vocabulary.h`.
#pragma once

#include <ATen/Context.h>
#include <c10/util/accumulate.h>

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

/// For resizing images with antialiasing, by a filter that reaches `radius` pixels of the result.
inline bool exceedsSharedMemory(
    const Tensor& images, c10::IntArrayRef sizes, bool alignsCorners, int radius) {
  constexpr size_t kSharedMemory = size_t{48} << 10U;
  if (images.dim() != 4 || sizes.size() != 2 || images.numel() == 0) {
    return false;
  }
  const auto taps = [&](int axis) {
    const int64_t ends = alignsCorners ? 1 : 0;
    const int64_t to = sizes[axis] - ends;
    const double scale =
        to > 0 ? static_cast<double>(images.size(2 + axis) - ends) / static_cast<double>(to) : 0;
    return 1 + (2 * static_cast<size_t>(std::ceil(radius * std::max(scale, 1.0))));
  };
  // The smallest block is one warp, in which each thread also has a buffer for a column.
  return ((33 * taps(0)) + (32 * taps(1))) * images.itemsize() > kSharedMemory;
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
  const cards::FeatureFacts& facts = cards::allFeatures()[static_cast<size_t>(feature)];
  TORCH_CHECK(
      card.has(feature), withoutOverload(call.op),
      " is only supported on CUDA devices with compute capability >= ", facts.oldest.major, '.',
      facts.oldest.minor, " that have the feature '", facts.name, "'. The ", card.name,
      ", of capability ", card.capability.major, '.', card.capability.minor, ", lacks it.");
}

} // namespace openreg::rules
