/// The signatures of `openreg::_attention_math` and its backward.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

namespace openreg::native {

constexpr int64_t kHeads = 1; ///< Their dimension.

/// Forward: the output, logsumexp, the generator's state before the draw, and the weights.
/// Backward: the gradients of the query, key, value and bias. What was not asked for is empty.
using MathResults = std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor>;

using AttentionMath = MathResults(
    const at::Tensor& query,
    const at::Tensor& key,
    const at::Tensor& value,
    const std::optional<at::Tensor>& bias,
    double dropout,
    bool causal,
    bool returnsWeights,
    std::optional<double> scale,
    std::optional<at::Generator> generator);

using AttentionMathBackward = MathResults(
    const at::Tensor& gradOutput,
    const at::Tensor& query,
    const at::Tensor& key,
    const at::Tensor& value,
    const std::optional<at::Tensor>& bias,
    double dropout,
    bool causal,
    bool wantsBias,
    std::optional<double> scale,
    const std::optional<at::Tensor>& state);

} // namespace openreg::native
