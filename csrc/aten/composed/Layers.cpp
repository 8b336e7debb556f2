// CUDA's own entry points for layers that the CPU reaches under other names: depthwise
// convolution and dropout.
#include <ATen/ops/convolution.h>
#include <ATen/ops/empty_like.h>

#include "aten/composed/Composed.h"

namespace openreg {
namespace {

using at::Tensor;
using c10::IntArrayRef;

Tensor depthwise(
    const Tensor& input,
    const Tensor& weight,
    IntArrayRef kernelSize,
    const std::optional<Tensor>& bias,
    IntArrayRef stride,
    IntArrayRef padding,
    IntArrayRef dilation) {
  TORCH_CHECK(
      input.dim() == std::ssize(kernelSize) + 2 && weight.dim() == input.dim() &&
          weight.sizes().slice(2) == kernelSize,
      "A depthwise convolution with a kernel of size ", kernelSize,
      " cannot take an input of shape ", input.sizes(), " and a weight of shape ", weight.sizes());
  return at::convolution(
      input, weight, bias, stride, padding, dilation, /*transposed=*/false,
      /*output_padding=*/{0}, /*groups=*/input.size(1));
}

Tensor& depthwiseOut(
    const Tensor& input,
    const Tensor& weight,
    IntArrayRef kernelSize,
    const std::optional<Tensor>& bias,
    IntArrayRef stride,
    IntArrayRef padding,
    IntArrayRef dilation,
    Tensor& out) {
  return writeOut(out, depthwise(input, weight, kernelSize, bias, stride, padding, dilation));
}

Tensor maskedScale(const Tensor& input, const Tensor& mask, double scale) {
  checkFloating(input, "self");
  checkDtype(mask, "mask", at::kByte);
  checkShape(mask, "mask", input.sizes());
  return narrowed(widened(input).mul(mask).mul_(scale), input.scalar_type());
}

/// Unlike every other dropout, this takes the probability of keeping an element.
std::tuple<Tensor, Tensor> fusedDropout(
    const Tensor& input, double keep, std::optional<at::Generator> generator) {
  TORCH_CHECK(
      keep >= 0 && keep <= 1, composedName(), ": expected 'p' to be in [0, 1], but got ", keep);
  const Tensor mask = at::empty_like(input, at::kByte).bernoulli_(keep, std::move(generator));
  return {maskedScale(input, mask, keep == 0 ? 0 : 1 / keep), mask};
}

} // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  m.impl("_conv_depthwise2d", composed<depthwise>());
  m.impl("_conv_depthwise2d.out", composed<depthwiseOut>());
  m.impl("conv_depthwise3d", composed<depthwise>());
  m.impl("_fused_dropout", composed<fusedDropout>());
  m.impl("_masked_scale", composed<maskedScale>());
}

// Core's derivative assumes a single group, so let `convolution` supply the gradient.
TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, m) {
  m.impl("_conv_depthwise2d", composed<depthwise, Steps::Recorded>());
  m.impl("conv_depthwise3d", composed<depthwise, Steps::Recorded>());
}

} // namespace openreg
