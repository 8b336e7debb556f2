/// Solves a `Problem` whose tensors are on the CPU. See Note [Fused attention].
#pragma once

#include "simulator/cuda_mode/attention/Problem.h"

namespace openreg::attention {

void attendOnHost(const Problem& problem, const Outputs& outputs);

void differentiateOnHost(
    const Problem& problem,
    const Outputs& outputs,
    const Tensor& gradOutput,
    const Tensor& gradLogSumExp,
    const Gradients& gradients);

/// The uniform numbers that decide dropout for one head of one sequence, as (queries, keys).
/// A weight is kept if its number is above the probability.
Tensor dropoutNumbers(
    uint64_t seed,
    uint64_t offset,
    int64_t head,
    int64_t firstQuery,
    int64_t queries,
    int64_t keys);

} // namespace openreg::attention
