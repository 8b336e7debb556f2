/// Makes a `Function` of a lambda that computes one lane.
#pragma once

#include <utility>

#include "simulator/triton/Lanes.h"

namespace openreg::triton {

template <typename Lambda, typename Result, typename... Operands, size_t... kIndices>
void applyToLanes(
    const Call& call,
    Result (Lambda::* /*types*/)(Operands...) const,
    std::index_sequence<kIndices...> /*indices*/) {
  // A comparison gives a mask.
  using Lane = std::conditional_t<std::is_same_v<Result, bool>, int32_t, Result>;
  auto* const result = static_cast<Lane*>(call.result);
  const auto operands = call.operands;
  const int64_t count = call.count;
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const Result value = Lambda()(static_cast<const Operands*>(operands[kIndices])[i]...);
    if constexpr (std::is_same_v<Result, bool>) {
      result[i] = value ? -1 : 0;
    } else {
      result[i] = value;
    }
  }
}

template <typename Lambda, typename Result, typename... Operands>
constexpr auto indicesOf(Result (Lambda::* /*types*/)(Operands...) const) {
  return std::index_sequence_for<Operands...>();
}

/// The types of its parameters are those of the operands' lanes.
template <typename Lambda>
constexpr Function lanewise(Lambda /*lambda*/) {
  return [](const Call& call) {
    applyToLanes(call, &Lambda::operator(), indicesOf(&Lambda::operator()));
  };
}

struct NamedFunction {
  std::string_view name;
  Function function;
};

constexpr Function findIn(std::span<const NamedFunction> table, std::string_view name) {
  for (const NamedFunction& each : table) {
    if (each.name == name) {
      return each.function;
    }
  }
  return nullptr;
}

} // namespace openreg::triton
