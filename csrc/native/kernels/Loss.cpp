#include "native/Kernels.h"
#include "native/kernels/Map.h"

namespace openreg::native {

template <>
void squaredErrorKernel<kIsa>(const at::TensorIteratorBase& iter) {
  AT_DISPATCH_FLOATING_TYPES(iter.common_dtype(), "mse_loss_openreg", [&] {
    using Vec = Vectorized<scalar_t>;
    launchMap(
        "aten::mse_loss", iter, [](scalar_t a, scalar_t b) { return (a - b) * (a - b); },
        [](Vec a, Vec b) { return (a - b) * (a - b); });
  });
}

template <>
void meanErrorKernel<kIsa>(const at::TensorIteratorBase& iter, int64_t count) {
  AT_DISPATCH_FLOATING_TYPES(iter.dtype(), "mse_loss_openreg", [&] {
    using Vec = Vectorized<scalar_t>;
    const auto divisor = static_cast<scalar_t>(count);
    launchMap(
        "aten::mse_loss", iter, [=](scalar_t total) { return total / divisor; },
        [=](Vec total) { return total / Vec(divisor); });
  });
}

template <>
void squaredErrorBackwardKernel<kIsa>(const at::TensorIteratorBase& iter, double scale) {
  AT_DISPATCH_FLOATING_TYPES(iter.dtype(), "mse_loss_backward_openreg", [&] {
    using Vec = Vectorized<scalar_t>;
    const auto factor = static_cast<scalar_t>(scale);
    launchMap(
        "aten::mse_loss_backward", iter,
        [=](scalar_t a, scalar_t b, scalar_t grad) { return factor * (a - b) * grad; },
        [=](Vec a, Vec b, Vec grad) { return Vec(factor) * (a - b) * grad; });
  });
}

} // namespace openreg::native
