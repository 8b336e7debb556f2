#include "simulator/machine/Taints.h"

#include <algorithm>

namespace openreg::machine {
namespace {

using native::hostIsa;
using native::Isa;

/// What computing with it gives. Only sums and products carry a wrapped offset on: a hash overflows
/// on purpose, and is then masked or divided.
Taint spoiled(Taint taint) {
  taint.kind = taint.isUnknown() ? Taint::Kind::Garbage : Taint::Kind::None;
  return taint;
}

Taint worseOf(const Taint& a, const Taint& b) {
  return b.kind > a.kind ? b : a;
}

bool isConversion(Op op) {
  return op >= Op::ToI32 && op <= Op::NarrowTowardZero;
}

} // namespace

void Taints::activate() {
  if (!std::exchange(isActive_, true)) {
    lanes_.resize(executable_.program.registers.size());
    for (std::vector<Taint>& each : lanes_) {
      each.clear();
    }
  }
}

void Taints::set(const Operand& which, int64_t lane, const Taint& taint) {
  std::vector<Taint>& lanes = lanes_[which.index];
  if (lanes.empty() && taint.kind == Taint::Kind::None) {
    return;
  }
  lanes.resize(executable_.program.registers[which.index].lanes);
  lanes[which.start + lane] = taint;
}

void Taints::clean(const Operand& which) {
  std::vector<Taint>& lanes = lanes_[which.index];
  if (std::ssize(lanes) == which.lanes) {
    lanes.clear();
  } else if (!lanes.empty()) {
    std::fill_n(lanes.begin() + which.start, which.lanes, Taint());
  }
}

bool Taints::givesRise(const Step& step) {
  const Register& result = registers_[step.result];
  const Register& a = registers_[step.operands[0]];
  const Register& b = registers_[step.operands[1]];
  if (step.instruction->op == Op::Undefine) {
    const Operand& mask = step.instruction->operands[0];
    return OPENREG_KERNEL(hasLaneThatIs)(true, registers_.read<int32_t>(mask), mask.lanes);
  }
  if ((a.form() | b.form()) == Register::kUniform) {
    return step.overflows.onWords(a.word(), b.word(), 0) != 0;
  }
  if (result.form() != Register::kDense && result.lanes() > 1) {
    return false;
  }
  const std::vector<Operand>& operands = step.instruction->operands;
  const std::array chunks{
      registers_[operands.front()].chunks(operands.front().start),
      registers_[operands.back()].chunks(operands.back().start)};
  wrapped_.resize(std::max<size_t>(wrapped_.size(), result.lanes() + kChunk));
  step.overflows.onBlocks(reinterpret_cast<char*>(wrapped_.data()), chunks.data(), result.lanes());
  return OPENREG_KERNEL(hasLaneThatIs)(true, wrapped_.data(), result.lanes());
}

void Taints::propagate(const Step& step) {
  const Instruction& instruction = *step.instruction;
  const std::vector<Operand>& operands = instruction.operands;
  const Operand& result = *instruction.result;
  const bool isTainted = isActive_ &&
      std::ranges::any_of(operands, [&](const Operand& each) { return mayHaveAny(each); });
  const bool arises = step.mayTaint && givesRise(step);
  if (isActive_) {
    clean(result);
  }
  if (!isTainted && !arises) {
    return;
  }
  activate();
  if (instruction.op == Op::Copy) {
    throughCopy(instruction);
  } else if (instruction.op == Op::Dot) {
    throughProduct(instruction);
  } else if (instruction.op == Op::Histogram) {
    const Taint worst = worstOf(operands[0], 0, {operands[0].lanes, 1});
    for (int64_t lane = 0; lane < result.lanes; ++lane) {
      set(result, lane, spoiled(worst));
    }
  } else {
    for (int64_t lane = 0; lane < result.lanes; ++lane) {
      set(result, lane, throughLane(instruction, lane));
    }
  }
}

Taint Taints::throughLane(const Instruction& instruction, int64_t lane) {
  const std::vector<Operand>& operands = instruction.operands;
  const Op op = instruction.op;
  if (op == Op::Gather) {
    const int64_t index =
        static_cast<uint32_t>(registers_.at(operands[1], lane)) % operands[0].lanes;
    return worseOf(spoiled(at(operands[1], lane)), at(operands[0], index));
  }
  if (op == Op::Reduce) {
    const auto [combiner, size, stride] = instruction.as<Reduction>();
    const int64_t first = (lane / stride * size * stride) + (lane % stride);
    return spoiled(worstOf(operands[0], first, {size, stride}));
  }
  if (op == Op::Undefine) {
    const Taint absent{Taint::Kind::Garbage, executable_.indexOf(instruction), lane};
    return registers_.at(operands[0], lane) != 0 ? absent : at(operands[1], lane);
  }
  if (op == Op::Select) {
    const Operand& chosen = operands[registers_.at(operands[0], lane) != 0 ? 1 : 2];
    return worseOf(spoiled(at(operands[0], lane)), at(chosen, lane));
  }
  if (instruction.makesOffset) {
    return throughArithmetic(instruction, lane);
  }
  if (isConversion(op)) {
    return at(operands[0], lane).isUnknown() ? at(operands[0], lane) : Taint();
  }
  const bool canBeSettled = op == Op::And || op == Op::Or || op == Op::Mul;
  if (canBeSettled && isIn(instruction.type, kIntegers) &&
      isSettledBy(instruction, lane, op == Op::Or ? -1 : 0)) {
    return {};
  }
  Taint worst;
  for (const Operand& operand : operands) {
    worst = worseOf(worst, at(operand, lane));
  }
  return spoiled(worst);
}

Taint Taints::worstOf(const Operand& which, int64_t first, Axis axis) const {
  Taint worst;
  for (int64_t i = 0; i < axis.size; ++i) {
    worst = worseOf(worst, at(which, first + (i * axis.stride)));
  }
  return worst;
}

bool Taints::isSettledBy(const Instruction& instruction, int64_t lane, int64_t value) {
  return std::ranges::any_of(instruction.operands, [&](const Operand& operand) {
    return at(operand, lane).kind == Taint::Kind::None && registers_.at(operand, lane) == value;
  });
}

Taint Taints::throughArithmetic(const Instruction& instruction, int64_t lane) {
  const Op op = instruction.op;
  Taint worst;
  std::array<uint64_t, 3> exact{};
  for (size_t i = 0; i < instruction.operands.size(); ++i) {
    const Taint& taint = at(instruction.operands[i], lane);
    exact[i] = registers_.at(instruction.operands[i], lane);
    exact[i] += taint.kind == Taint::Kind::Wrapped ? taint.amount : 0;
    worst = worseOf(worst, taint);
  }
  if (worst.isUnknown()) {
    if (op == Op::Mul && isSettledBy(instruction, lane, 0)) {
      return {};
    }
    return isConversion(op) ? worst : spoiled(worst);
  }
  if (instruction.type == Type::U32 && worst.kind == Taint::Kind::None) {
    return {}; // It only extends an unsigned number.
  }
  uint64_t truth = exact[0];
  if (op == Op::Add || op == Op::Advance) {
    truth += exact[1] << (exact[2] % 64);
  } else if (op == Op::Sub) {
    truth -= exact[1];
  } else if (op == Op::Mul) {
    truth *= exact[1];
  } else if (op == Op::ShiftLeft) {
    truth <<= std::min<uint64_t>(exact[1], 63);
  }
  const auto amount = static_cast<int64_t>(truth - registers_.at(*instruction.result, lane));
  if (amount == 0) {
    return {};
  }
  const bool arisesHere = worst.kind == Taint::Kind::None;
  return {
      Taint::Kind::Wrapped, arisesHere ? executable_.indexOf(instruction) : worst.source, amount};
}

void Taints::throughCopy(const Instruction& instruction) {
  int64_t next = 0;
  const auto copy = [&](const auto& self, std::span<const Axis> axes, int64_t from) -> void {
    if (axes.empty()) {
      set(*instruction.result, next++, at(instruction.operands[0], from));
      return;
    }
    for (int64_t i = 0; i < axes[0].size; ++i) {
      self(self, axes.subspan(1), from + (i * axes[0].stride));
    }
  };
  copy(copy, instruction.as<Layout>().axes, 0);
}

/// A factor of zero does not clean a lane, since garbage may be NaN.
void Taints::throughProduct(const Instruction& instruction) {
  const auto [rows, depth, columns] = instruction.as<Product>();
  const std::vector<Operand>& operands = instruction.operands;
  std::vector<Taint> ofColumns(columns);
  for (int64_t row = 0; row < instruction.result->lanes / columns; ++row) {
    for (int64_t column = 0; row % rows == 0 && column < columns; ++column) {
      ofColumns[column] =
          worstOf(operands[1], (row / rows * depth * columns) + column, {depth, columns});
    }
    const Taint ofRow = worstOf(operands[0], row * depth, {depth, 1});
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t lane = (row * columns) + column;
      const Taint worst = worseOf(worseOf(ofRow, ofColumns[column]), at(operands[2], lane));
      set(*instruction.result, lane, spoiled(worst));
    }
  }
}

} // namespace openreg::machine
