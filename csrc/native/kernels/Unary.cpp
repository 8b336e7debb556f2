#include <ATen/Dispatch_v2.h>
#include <ATen/OpMathType.h>

#include <cmath>

#include "native/Kernels.h"
#include "native/kernels/Map.h"

namespace openreg::native {
namespace {

template <typename T>
T magnitude(T a) {
  if constexpr (std::is_unsigned_v<T>) {
    return a;
  } else {
    return c10::convert<T>(std::abs(static_cast<at::opmath_type<T>>(a)));
  }
}

template <typename T>
void launchAbs(const at::TensorIteratorBase& iter) {
  const auto vector = [](Vectorized<T> a) {
    if constexpr (std::is_same_v<T, c10::complex<c10::Half>>) {
      return a.map(magnitude<T>); // It has no vector arithmetic.
    } else {
      return a.abs();
    }
  };
  launchMap("aten::abs", iter, [](T a) { return magnitude(a); }, vector);
}

} // namespace

/// A complex result has a zero imaginary part, which the caller drops.
template <>
void absKernel<kIsa>(const at::TensorIteratorBase& iter) {
  AT_DISPATCH_V2(
      iter.dtype(), "abs_openreg", AT_WRAP([&] { launchAbs<scalar_t>(iter); }),
      AT_EXPAND(AT_ALL_TYPES_AND_COMPLEX), at::kHalf, at::kBFloat16, at::kComplexHalf,
      at::kFloat8_e4m3fn, at::kFloat8_e4m3fnuz, at::kFloat8_e5m2, at::kFloat8_e5m2fnuz);
}

template <>
void negKernel<kIsa>(const at::TensorIteratorBase& iter) {
  AT_DISPATCH_ALL_TYPES_AND_COMPLEX_AND2(
      at::kHalf, at::kBFloat16, iter.dtype(), "neg_openreg", [&] {
        launchMap(
            "aten::neg", iter, [](scalar_t a) -> scalar_t { return -a; },
            [](Vectorized<scalar_t> a) { return a.neg(); });
      });
}

/// For an integer input, `meta` has made the common dtype the default floating-point one.
template <>
void reciprocalKernel<kIsa>(const at::TensorIteratorBase& iter) {
  AT_DISPATCH_FLOATING_TYPES_AND2(
      at::kHalf, at::kBFloat16, iter.common_dtype(), "reciprocal_openreg", [&] {
        launchMap(
            "aten::reciprocal", iter, [](scalar_t a) -> scalar_t { return scalar_t(1) / a; },
            [](Vectorized<scalar_t> a) { return a.reciprocal(); });
      });
}

} // namespace openreg::native
