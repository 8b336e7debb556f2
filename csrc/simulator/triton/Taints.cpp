#include "simulator/triton/Taints.h"

#include <algorithm>
#include <numeric>

namespace openreg::triton {
namespace {

/// What computing with it gives. Only sums and products carry a wrapped offset on: a hash overflows
/// on purpose, and is then masked or divided.
Taint spoiled(Taint taint) {
  taint.kind = taint.isUnknown() ? Taint::Kind::Garbage : Taint::Kind::None;
  return taint;
}

Taint worseOf(const Taint& a, const Taint& b) {
  return b.kind > a.kind ? b : a;
}

} // namespace

void Taints::activate() {
  if (!std::exchange(isActive_, true)) {
    lanes_.assign(program_.registerBytes / sizeof(int32_t), {});
  }
}

bool Taints::hasWrapped(const Instruction& instruction) {
  wrapped_.resize(std::max<size_t>(wrapped_.size(), instruction.count));
  Call call = registers_.callOf(instruction);
  call.result = wrapped_.data();
  instruction.wraps(call);
  return std::reduce(wrapped_.begin(), wrapped_.begin() + instruction.count, 0, std::bit_or()) != 0;
}

void Taints::propagate(const Instruction& instruction) {
  activate();
  const std::string_view text = instruction.text;
  const std::string_view name = text.substr(0, text.find('.'));
  const std::vector<Register>& operands = instruction.operands;
  const auto setEach = [&](const auto& taintOf) {
    for (int64_t lane = 0; lane < instruction.count; ++lane) {
      at(*instruction.result, lane) = taintOf(lane);
    }
  };
  const bool isInteger = text.ends_with(".i32") || text.ends_with(".i64");
  if (name == "copy") {
    throughCopy(instruction);
  } else if (name == "dot") {
    throughProduct(instruction);
  } else if (name == "histogram") {
    Taint worst;
    for (int64_t lane = 0; lane < instruction.details[0]; ++lane) {
      worst = worseOf(worst, spoiled(at(operands[0], lane)));
    }
    setEach([&](int64_t /*lane*/) { return worst; });
  } else if (name == "gather") {
    setEach([&](int64_t lane) {
      const int64_t index = registers_.lanes<uint32_t>(operands[1])[lane] % instruction.details[0];
      return worseOf(spoiled(at(operands[1], lane)), at(operands[0], index));
    });
  } else if (name == "select") {
    setEach([&](int64_t lane) {
      const Register& chosen = operands[registers_.integer(operands[0], lane) != 0 ? 1 : 2];
      return worseOf(spoiled(at(operands[0], lane)), at(chosen, lane));
    });
  } else if (instruction.makesOffset) {
    setEach([&](int64_t lane) { return throughArithmetic(instruction, name, lane); });
  } else if (name == "to") {
    setEach([&](int64_t lane) {
      const Taint& taint = at(operands[0], lane);
      return taint.isUnknown() ? taint : Taint();
    });
  } else if (isInteger && (name == "and" || name == "or" || name == "mul")) {
    setEach([&](int64_t lane) {
      const bool isSettled = isSettledBy(instruction, lane, name == "or" ? -1 : 0);
      return isSettled ? Taint() : computedFrom(instruction, lane);
    });
  } else {
    setEach([&](int64_t lane) { return computedFrom(instruction, lane); });
  }
}

Taint Taints::computedFrom(const Instruction& instruction, int64_t lane) {
  Taint worst;
  for (const Register& operand : instruction.operands) {
    worst = worseOf(worst, at(operand, lane));
  }
  return spoiled(worst);
}

bool Taints::isSettledBy(const Instruction& instruction, int64_t lane, int64_t value) {
  return std::ranges::any_of(instruction.operands, [&](const Register& operand) {
    return at(operand, lane).kind == Taint::Kind::None &&
        registers_.integer(operand, lane) == value;
  });
}

Taint Taints::throughArithmetic(
    const Instruction& instruction, std::string_view name, int64_t lane) {
  Taint worst;
  std::array<uint64_t, 2> exact{};
  for (size_t i = 0; i < instruction.operands.size(); ++i) {
    const Taint& taint = at(instruction.operands[i], lane);
    exact[i] = registers_.integer(instruction.operands[i], lane);
    exact[i] += taint.kind == Taint::Kind::Wrapped ? taint.amount : 0;
    worst = worseOf(worst, taint);
  }
  if (worst.isUnknown()) {
    const bool isSettled = name == "mul" && isSettledBy(instruction, lane, 0);
    return name == "to" ? worst : (isSettled ? Taint() : spoiled(worst));
  }
  uint64_t truth = exact[0];
  if (name == "add" || name == "advance") {
    truth += exact[1] << (name == "add" ? 0 : instruction.details[0]);
  } else if (name == "sub") {
    truth -= exact[1];
  } else if (name == "mul" || name == "shl") {
    truth *= name == "mul" ? exact[1] : uint64_t{1} << std::min<uint64_t>(exact[1], 63);
  }
  const auto amount = static_cast<int64_t>(truth - registers_.integer(*instruction.result, lane));
  const auto here = static_cast<int32_t>(&instruction - program_.instructions.data());
  return amount == 0
      ? Taint()
      : Taint{Taint::Kind::Wrapped, worst.kind == Taint::Kind::None ? here : worst.source, amount};
}

void Taints::throughCopy(const Instruction& instruction) {
  int64_t next = 0;
  const auto copy = [&](const auto& self, size_t detail, int64_t from) -> void {
    const int64_t size = instruction.details[detail];
    const int64_t stride = instruction.details[detail + 1];
    for (int64_t i = 0; i < size; ++i) {
      if (detail + 2 < instruction.details.size()) {
        self(self, detail + 2, from + (i * stride));
      } else {
        at(*instruction.result, next++) = at(instruction.operands[0], from + (i * stride));
      }
    }
  };
  copy(copy, 1, 0);
}

/// A factor of zero does not clean a lane, since garbage may be NaN.
void Taints::throughProduct(const Instruction& instruction) {
  const int64_t m = instruction.details[0];
  const int64_t k = instruction.details[1];
  const int64_t n = instruction.details[2];
  std::vector<Taint> columns;
  for (int64_t row = 0; row < instruction.count / n; ++row) {
    if (row % m == 0) {
      columns.assign(n, {});
      for (int64_t i = 0; i < k * n; ++i) {
        columns[i % n] =
            worseOf(columns[i % n], at(instruction.operands[1], (row / m * k * n) + i));
      }
    }
    Taint worst;
    for (int64_t i = 0; i < k; ++i) {
      worst = worseOf(worst, at(instruction.operands[0], (row * k) + i));
    }
    for (int64_t column = 0; column < n; ++column) {
      const Taint& addend = at(instruction.operands[2], (row * n) + column);
      at(*instruction.result, (row * n) + column) =
          spoiled(worseOf(worseOf(worst, columns[column]), addend));
    }
  }
}

} // namespace openreg::triton
