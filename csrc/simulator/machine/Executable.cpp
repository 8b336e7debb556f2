#include "simulator/machine/Executable.h"

#include <algorithm>
#include <bit>

namespace openreg::machine {
namespace {

using native::hostIsa;
using native::Isa;

constexpr int64_t kCostOfALoop = int64_t{1} << 16U;

Step::Kind kindOf(const Program& program, const Instruction& instruction) {
  const Op op = instruction.op;
  const auto isScalar = [&](const Operand& each) {
    return program.registers[each.index].lanes == 1;
  };
  const bool areScalars = instruction.result && isScalar(*instruction.result) &&
      std::ranges::all_of(instruction.operands, isScalar);
  if (isLanewise(op) && instruction.rounding == Rounding::Nearest) {
    return areScalars ? Step::Kind::Scalar : Step::Kind::Lanewise;
  }
  if (op == Op::Load || op == Op::Store) {
    return op == Op::Load ? Step::Kind::Load : Step::Kind::Store;
  }
  if (std::holds_alternative<Target>(instruction.attributes)) {
    return Step::Kind::Jump;
  }
  if (op == Op::Copy) {
    return areScalars ? Step::Kind::Move : Step::Kind::Copy;
  }
  return op == Op::Return ? Step::Kind::Return : Step::Kind::Other;
}

Step stepFor(const Program& program, const Instruction& instruction) {
  Step step{.kind = kindOf(program, instruction), .instruction = &instruction};
  const auto [op, type] = std::pair(instruction.op, instruction.type);
  step.size = static_cast<uint8_t>(sizeOf(type));
  step.alignment = std::max<int32_t>(step.size, instruction.alignment);
  if (step.kind == Step::Kind::Jump) {
    step.jumpsIfAny = op == Op::Jump || op == Op::JumpIfAny;
    step.jumpsUnlessAll = op == Op::JumpUnlessAll;
    step.jumpsIfNone = op != Op::JumpIfAny;
    step.target = instruction.as<Target>().index;
  }
  if (instruction.result) {
    step.result = instruction.result->index;
    step.neededLanes = std::min(instruction.neededLanes, instruction.result->lanes);
    step.mayBorrow = instruction.mayBorrow;
  }
  for (size_t i = 0; !instruction.operands.empty() && i < step.operands.size(); ++i) {
    const Operand& operand = instruction.operands[std::min(i, instruction.operands.size() - 1)];
    step.operands[i] = operand.index;
    step.starts[i] = operand.start;
  }
  if (isLanewise(op)) {
    step.function = functionFor(op, type);
    const bool areWhole = std::ranges::all_of(instruction.operands, [&](const Operand& each) {
      return each.lanes == program.registers[each.index].lanes;
    });
    step.shortcut = areWhole ? findShortcut(op, type) : nullptr;
  } else if (op == Op::Reduce) {
    step.function = functionFor(instruction.as<Reduction>().combiner, type);
  } else if (op == Op::Atomic && instruction.writes()) {
    step.function = functionFor(*instruction.as<Update>().combiner, computingTypeOf(type));
  }
  if (instruction.makesOffset) {
    step.overflows = OPENREG_KERNEL(findOverflowTest)(op, type);
  }
  step.mayTaint = step.overflows.onWords != nullptr || op == Op::Undefine;
  return step;
}

} // namespace

Function functionFor(Op op, Type type) {
  const Function vectorized = OPENREG_KERNEL(findFunction)(op, type);
  return vectorized.onWords != nullptr ? vectorized : findInLibdevice(op, type);
}

Executable::Executable(Program source) : program(std::move(source)) {
  verify(program);
  for (const Array& each : program.arrays) {
    constexpr int64_t kUnit = 256; // A GPU rounds its allocations up too.
    onChipBytes = std::max(onChipBytes, (each.offset + each.extent() + kUnit) / kUnit * kUnit);
  }
  for (const Instruction& each : program.instructions) {
    steps.push_back(stepFor(program, each));
    if (each.isFixed) {
      steps.back().fixedAccess = fixedAccesses++;
    }
    cost += each.operands.empty() ? 1 : each.operands[0].lanes;
    if (steps.back().kind == Step::Kind::Jump && each.as<Target>().index <= indexOf(each)) {
      cost += kCostOfALoop;
    }
    isSerial |= each.op == Op::Atomic || each.op == Op::Print || each.op == Op::Printf;
    if (isAccess(each.op)) {
      logOfSmallestElement = std::min(logOfSmallestElement, std::countr_zero(steps.back().size));
    }
    synchronizes |= each.op == Op::Atomic && each.result;
  }
}

} // namespace openreg::machine
