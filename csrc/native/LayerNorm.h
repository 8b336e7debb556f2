/// Layer norm of whole vectors, with a weight and a bias: what nearly every transformer calls.
#pragma once

#include <ATen/core/Tensor.h>

#include <tuple>

namespace openreg::native {

/// Whether `layerNorm` takes these arguments. It takes no mistaken ones.
bool fitsLayerNorm(
    const at::Tensor& input,
    at::IntArrayRef rowShape,
    const at::Tensor& weight,
    const at::Tensor& bias);

/// The result, and each row's mean and inverse standard deviation, on the current device.
std::tuple<at::Tensor, at::Tensor, at::Tensor> layerNorm(
    const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias, double epsilon);

} // namespace openreg::native
