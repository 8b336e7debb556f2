#pragma once

#include <ATen/core/Tensor.h>

namespace openreg::native {

/// The `at::SDPBackend` that `scaled_dot_product_attention` must call.
int64_t chooseAttention(
    const at::Tensor& query,
    const at::Tensor& key,
    const at::Tensor& value,
    const std::optional<at::Tensor>& mask,
    double dropout,
    bool causal,
    std::optional<double> scale,
    bool groupedQueries);

} // namespace openreg::native
