#include "native/Kernels.h"
#include "native/kernels/Map.h"

namespace openreg::native {
namespace {

/// Throws if `value` does not fit, except that the CPU lets a lone 16-bit float overflow.
template <typename T>
T fillValue(const at::Scalar& value, int64_t numel) {
  if constexpr (c10::is_reduced_floating_point_v<T>) {
    if (numel == 1) {
      return static_cast<T>(value.toDouble());
    }
  }
  return value.to<T>();
}

} // namespace

template <>
void fillKernel<kIsa>(const at::TensorIteratorBase& iter, const at::Scalar& value) {
  AT_DISPATCH_ALL_TYPES_AND_COMPLEX_AND3(
      at::kBool, at::kHalf, at::kBFloat16, iter.dtype(), "fill_openreg", [&] {
        const auto element = fillValue<scalar_t>(value, iter.numel());
        launchMap(
            "aten::fill_", iter, [=] { return element; },
            [=] { return Vectorized<scalar_t>(element); });
      });
}

} // namespace openreg::native
