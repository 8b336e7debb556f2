#include "native/LayerNorm.h"

#include <algorithm>

#include "native/Kernels.h"
#include "native/minimal/Factory.h"

namespace openreg::native {

bool fitsLayerNorm(
    const at::Tensor& input,
    at::IntArrayRef rowShape,
    const at::Tensor& weight,
    const at::Tensor& bias) {
  const c10::ScalarType dtype = input.scalar_type();
  const auto isParameter = [&](const at::Tensor& tensor) {
    return tensor.scalar_type() == dtype && tensor.sizes() == rowShape && tensor.is_contiguous();
  };
  const int64_t leading = input.dim() - std::ssize(rowShape);
  // For the rest of a row, or without a parameter, the CPU runs scalar code. Its compiler chose
  // which products to fuse there, so no other kernel is sure to give its bits.
  constexpr int64_t kWidestVector = 8;
  return (dtype == at::kFloat || dtype == at::kDouble) && input.numel() > 0 &&
      input.is_contiguous() && leading >= 0 && input.sizes().slice(leading) == rowShape &&
      isParameter(weight) && isParameter(bias) && weight.numel() % kWidestVector == 0;
}

std::tuple<at::Tensor, at::Tensor, at::Tensor> layerNorm(
    const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias, double epsilon) {
  checkedExtent(input);
  checkedExtent(weight);
  checkedExtent(bias);
  at::DimVector onePerRow(input.sizes());
  std::fill_n(onePerRow.rbegin(), weight.dim(), 1);
  at::Tensor output = allocate(input.sizes(), input.scalar_type());
  at::Tensor mean = allocate(onePerRow, input.scalar_type());
  at::Tensor rstd = allocate(onePerRow, input.scalar_type());
  OPENREG_KERNEL(layerNormKernel)(input, weight, bias, epsilon, output, mean, rstd);
  return {std::move(output), std::move(mean), std::move(rstd)};
}

} // namespace openreg::native
