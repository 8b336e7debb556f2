/// Scaled dot-product attention as one operator with its own backward, which keeps no
/// (queries x keys) matrix between the two.
///
/// Tensors are (batch, heads, length, features). Keys and values may have fewer heads than the
/// queries. Core has already turned a boolean mask into a bias.
#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <optional>
#include <tuple>

namespace openreg::native {

/// An `at::SDPBackend`.
int64_t chooseAttention(
    const at::Tensor& query,
    const at::Tensor& key,
    const at::Tensor& value,
    const std::optional<at::Tensor>& mask,
    double dropout,
    bool causal,
    std::optional<double> scale,
    bool groupedQueries);

/// Output, logsumexp, two fields for packed sequences, the two lengths, two fields of random
/// state, and a debug mask.
using AttentionResults = std::tuple<
    at::Tensor,
    at::Tensor,
    at::Tensor,
    at::Tensor,
    c10::SymInt,
    c10::SymInt,
    at::Tensor,
    at::Tensor,
    at::Tensor>;

AttentionResults attention(
    const at::Tensor& query,
    const at::Tensor& key,
    const at::Tensor& value,
    const std::optional<at::Tensor>& bias,
    double dropout,
    bool causal,
    bool returnDebugMask,
    std::optional<double> scale);

std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor> attentionBackward(
    const at::Tensor& gradOutput,
    const at::Tensor& query,
    const at::Tensor& key,
    const at::Tensor& value,
    const at::Tensor& bias,
    std::array<bool, 4> wanted,
    const at::Tensor& output,
    const at::Tensor& logsumexp,
    const at::Tensor& packedQueries,
    const at::Tensor& packedKeys,
    int64_t queryLength,
    int64_t keyLength,
    double dropout,
    bool causal,
    const at::Tensor& randomState,
    const at::Tensor& randomOffset,
    std::optional<double> scale);

} // namespace openreg::native
