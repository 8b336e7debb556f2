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

/// `aten::add_.Tensor` gives `add`.
constexpr std::string_view rootName(std::string_view op) {
  const std::string_view name = baseName(op);
  return name.ends_with('_') ? name.substr(0, name.size() - 1) : name;
}

} // namespace openreg
