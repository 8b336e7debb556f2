#include <ATen/OpMathType.h>

#include <algorithm>

#include "native/Kernels.h"
#include "native/kernels/Map.h"

namespace openreg::native {

template <>
void reluKernel<kIsa>(const at::TensorIteratorBase& iter) {
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, iter.dtype(), "relu_openreg", [&] {
    using Vec = Vectorized<scalar_t>;
    // Both keep NaN and -0, because neither is less than zero.
    launchMap(
        "aten::relu", iter, [](scalar_t a) -> scalar_t { return std::max(a, scalar_t(0)); },
        [](Vec a) { return at::vec::clamp_min(a, Vec(scalar_t(0))); });
  });
}

template <>
void thresholdBackwardKernel<kIsa>(
    const at::TensorIteratorBase& iter, const at::Scalar& threshold) {
  AT_DISPATCH_FLOATING_TYPES_AND2(
      at::kHalf, at::kBFloat16, iter.dtype(), "threshold_backward_openreg", [&] {
        using Vec = Vectorized<scalar_t>;
        using Wide = at::opmath_type<scalar_t>; // A threshold is not rounded to 16 bits.
        const auto limit = threshold.to<Wide>();
        const auto gate = [=](Vectorized<Wide> x, Vectorized<Wide> grad) {
          return Vectorized<Wide>::blendv(grad, Wide(0), x <= Vectorized<Wide>(limit));
        };
        launchMap(
            "aten::threshold_backward", iter,
            [=](scalar_t x, scalar_t grad) { return Wide(x) <= limit ? scalar_t(0) : grad; },
            [=](Vec x, Vec grad) { return inOpMath(gate, x, grad); });
      });
}

} // namespace openreg::native
