/// Flash attention 2, with its refusals and its memory, as torch and the package flash-attn have
/// it.
#pragma once

#include "simulator/cuda_mode/attention/Problem.h"

namespace openreg::attention {

struct FlashCall {
  Problem problem; ///< Without a seed or an offset.
  // The longest packed sequences. Dense ones need neither.
  int64_t mostQueries = 0;
  int64_t mostKeys = 0;
};

struct FlashResults {
  Outputs outputs;
  Tensor dropoutState; ///< The seed and the offset.
};

/// Sets the window as flash attention takes it, in which a negative size is unlimited.
void setFlashWindow(Problem& problem, bool isCausal, int64_t before, int64_t after);

/// `output` may be absent. `splits` is how many blocks share a row's keys, or 0 to choose.
FlashResults flashForward(FlashCall call, Tensor output, bool recordsWeights, int64_t splits = 0);

/// Allocates each of `gradients` that is absent.
void flashBackward(
    FlashCall call,
    const FlashResults& forward,
    const Tensor& gradOutput,
    const Tensor& gradLogSumExp,
    bool isDeterministic,
    Gradients& gradients);

} // namespace openreg::attention
