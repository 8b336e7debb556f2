#include "native/Kernels.h"
#include "native/kernels/Map.h"
#include "runtime/Launch.h"
#include "runtime/Window.h"

namespace openreg::native {
namespace {

/// A 16-bit tensor times one wider number, which is not rounded to 16 bits first.
template <typename T>
void mulByFloat(const at::TensorIteratorBase& iter) {
  const c10::ScalarType dtype = iter.common_dtype();
  const auto loop = [](char** data, const int64_t* strides, int64_t size0, int64_t size1) {
    const float factor = c10::load<float>(data[2]);
    const std::array withoutFactor{strides[0], strides[1], strides[3], strides[4]};
    at::native::make_vectorized_loop2d(
        [=](T a) -> T { return static_cast<float>(a) * factor; },
        [=](Vectorized<T> a) {
          return inOpMath(
              [=](Vectorized<float> wide) { return wide * Vectorized<float>(factor); }, a);
        })(data, withoutFactor.data(), size0, size1);
  };
  launchElementwise("aten::mul", iter, {dtype, dtype, at::kFloat}, loop);
}

/// One sum or product rounds alike in a vector's lane and outside it, so the cuts do not matter.
template <typename Operation>
void launchAlike(
    std::string_view op,
    const at::TensorBase& out,
    const at::TensorBase& a,
    const at::TensorBase& b) {
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, a.scalar_type(), "alike_openreg", [&] {
    launch(
        {op, {&a, &b}, {&out}}, currentStream(),
        [z = toWindow(static_cast<scalar_t*>(out.mutable_data_ptr())),
         x = toWindow(static_cast<const scalar_t*>(a.const_data_ptr())),
         y = toWindow(static_cast<const scalar_t*>(b.const_data_ptr())), count = out.numel()] {
          const int64_t whole = count - (count % Vectorized<scalar_t>::size());
          at::vec::map2([](auto u, auto v) { return Operation()(u, v); }, z, x, y, whole);
          std::transform(x + whole, x + count, y + whole, z + whole, Operation());
        });
  });
}

} // namespace

template <>
void addAlikeKernel<kIsa>(
    const at::TensorBase& out, const at::TensorBase& a, const at::TensorBase& b) {
  launchAlike<std::plus<>>("aten::add", out, a, b);
}

template <>
void mulAlikeKernel<kIsa>(
    const at::TensorBase& out, const at::TensorBase& a, const at::TensorBase& b) {
  launchAlike<std::multiplies<>>("aten::mul", out, a, b);
}

template <>
void addKernel<kIsa>(const at::TensorIteratorBase& iter, const at::Scalar& alpha) {
  if (iter.common_dtype() == at::kBool) {
    using Vec = Vectorized<bool>;
    const bool scale = alpha.toBool();
    launchMap(
        "aten::add", iter, [=](bool a, bool b) -> bool { return a | (scale & b); },
        [=](Vec a, Vec b) { return a | (Vec(scale) & b); });
    return;
  }
  AT_DISPATCH_ALL_TYPES_AND2(at::kHalf, at::kBFloat16, iter.common_dtype(), "add_openreg", [&] {
    using Vec = Vectorized<scalar_t>;
    const auto scale = alpha.to<scalar_t>();
    launchMap(
        "aten::add", iter, [=](scalar_t a, scalar_t b) -> scalar_t { return a + (scale * b); },
        [=](Vec a, Vec b) { return at::vec::fmadd(b, Vec(scale), a); });
  });
}

template <>
void mulKernel<kIsa>(const at::TensorIteratorBase& iter) {
  const c10::ScalarType dtype = iter.common_dtype();
  if (dtype == at::kBool) {
    using Vec = Vectorized<bool>;
    launchMap(
        "aten::mul", iter, [](bool a, bool b) -> bool { return a & b; },
        [](Vec a, Vec b) { return a & b; });
  } else if (
      at::isReducedFloatingType(dtype) && iter.dtype(2) != dtype &&
      iter.tensor_base(2).numel() == 1) {
    AT_DISPATCH_REDUCED_FLOATING_TYPES(dtype, "mul_openreg", [&] { mulByFloat<scalar_t>(iter); });
  } else {
    AT_DISPATCH_ALL_TYPES_AND2(at::kHalf, at::kBFloat16, dtype, "mul_openreg", [&] {
      using Vec = Vectorized<scalar_t>;
      launchMap(
          "aten::mul", iter, [](scalar_t a, scalar_t b) -> scalar_t { return a * b; },
          [](Vec a, Vec b) { return a * b; });
    });
  }
}

} // namespace openreg::native
