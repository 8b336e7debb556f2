/// Lets a native kernel take some dtypes and leave the rest to the fallback. Generated wrappers
/// use this for the `dtypes` option of native_ops.yaml.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/native/TypeProperties.h>

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <optional>

#include "runtime/Profile.h"

namespace openreg {

class DtypeFilter {
 public:
  constexpr DtypeFilter(std::initializer_list<c10::ScalarType> dtypes) {
    for (const c10::ScalarType dtype : dtypes) {
      bits_ |= bit(dtype);
    }
  }

  /// Each argument is a dtype, a tensor, or an optional or a list of them.
  template <typename... Arguments>
  bool acceptsAll(const Arguments&... arguments) const {
    return (accepts(arguments) && ...);
  }

  /// Promotion can give a dtype that no input has: float16 times `1j` is complex32.
  template <typename... Tensors>
  bool acceptsPromotionOf(const at::Tensor& first, const Tensors&... rest) const {
    if (((rest.dtype() == first.dtype()) && ...)) {
      return true;
    }
    auto state = at::native::update_result_type_state(first, {});
    ((state = at::native::update_result_type_state(rest, state)), ...);
    const c10::ScalarType promoted = at::native::result_type(state);
    // Our kernels convert through a temporary, which a GPU's statistics would not show.
    const auto isConverted = [&](const at::Tensor& each) {
      return each.scalar_type() != promoted && each.dim() > 0;
    };
    const bool needsTemporary = (isConverted(first) || ... || isConverted(rest));
    return accepts(promoted) && !(needsTemporary && profile().hasCudasFootprint());
  }

 private:
  static constexpr uint64_t bit(c10::ScalarType dtype) {
    static_assert(static_cast<int>(c10::ScalarType::NumOptions) <= 64);
    return uint64_t{1} << static_cast<int>(dtype);
  }

  bool accepts(c10::ScalarType dtype) const {
    return (bits_ & bit(dtype)) != 0;
  }

  bool accepts(const at::Tensor& tensor) const {
    return !tensor.defined() || accepts(tensor.scalar_type());
  }

  template <typename T>
  bool accepts(const std::optional<T>& value) const {
    return !value || accepts(*value);
  }

  template <typename List, typename Item = typename List::value_type>
  bool accepts(const List& list) const {
    return std::all_of(list.begin(), list.end(), [&](const Item& item) { return accepts(item); });
  }

  uint64_t bits_ = 0;
};

} // namespace openreg
