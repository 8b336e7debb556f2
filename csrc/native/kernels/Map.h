/// Elementwise kernels from lambdas, like CUDA's `gpu_kernel`. Lambdas capture by value.
#pragma once

#include <ATen/Dispatch.h>
#include <ATen/cpu/vec/functional.h>
#include <ATen/native/cpu/Loops.h>

#include <array>

#include "native/Elementwise.h"

namespace openreg::native {

using at::vec::Vectorized;

/// `function(first, rest...)`, where a vector of 16-bit floats is two vectors of `float`.
template <typename Function, typename T, typename... Rest>
Vectorized<T> inOpMath(const Function& function, Vectorized<T> first, Rest... rest) {
  if constexpr (c10::is_reduced_floating_point_v<T>) {
    using at::vec::convert_to_float;
    return at::vec::convert_from_float<T>(
        function(
            std::get<0>(convert_to_float<T>(first)), std::get<0>(convert_to_float<T>(rest))...),
        function(
            std::get<1>(convert_to_float<T>(first)), std::get<1>(convert_to_float<T>(rest))...));
  } else {
    return function(first, rest...);
  }
}

/// Sets each output element to `scalar(inputs...)`, or to a lane of `vector(inputs...)` where the
/// operands are contiguous. Every operand is converted to the type that `scalar` returns.
template <typename Scalar, typename Vector>
void launchMap(
    std::string_view op, const at::TensorIteratorBase& iter, Scalar scalar, Vector vector) {
  using Traits = function_traits<Scalar>;
  std::array<c10::ScalarType, Traits::arity + 1> dtypes{};
  dtypes.fill(c10::CppTypeToScalarType<typename Traits::result_type>::value);
  launchElementwise(
      op, iter, dtypes, at::native::make_vectorized_loop2d(std::move(scalar), std::move(vector)));
}

} // namespace openreg::native
