#pragma once

#include <string_view>

namespace openreg {

/// `aten::add_.Tensor` gives `aten::add_`.
constexpr std::string_view withoutOverload(std::string_view op) {
  return op.substr(0, op.find('.'));
}

/// `aten::add_.Tensor` gives `add_`.
constexpr std::string_view baseName(std::string_view op) {
  const std::string_view name = withoutOverload(op);
  return name.substr(name.rfind(':') + 1);
}

} // namespace openreg
