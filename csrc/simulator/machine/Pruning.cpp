#include "simulator/machine/Pruning.h"

#include <algorithm>
#include <ranges>

namespace openreg::machine {
namespace {

/// Whether each needed lane of the instruction takes just the same lane of that operand.
bool goesLaneByLane(const Instruction& instruction, size_t operand) {
  const bool isValue = operand == 2 && (instruction.op == Op::Load || instruction.op == Op::Store);
  return isValue || isLanewise(instruction.op);
}

} // namespace

void prune(std::vector<Instruction>& path, std::span<const RegisterType> registers) {
  // By register, how many of its first lanes a later instruction reads.
  std::vector<int32_t> needed;
  for (const RegisterType& each : registers) {
    needed.push_back(each.isKept ? kAllLanes : 0);
  }
  const auto isUnused = [](const Instruction& each) {
    return isPure(each.op) && each.neededLanes == 0;
  };
  for (Instruction& instruction : std::views::reverse(path)) {
    if (std::holds_alternative<Target>(instruction.attributes)) {
      std::ranges::fill(needed, kAllLanes);
    }
    const std::optional<Operand>& result = instruction.result;
    if (result && result->lanes == registers[result->index].lanes) {
      instruction.neededLanes = std::exchange(needed[result->index], 0);
    }
    for (size_t i = 0; !isUnused(instruction) && i < instruction.operands.size(); ++i) {
      const Operand& operand = instruction.operands[i];
      const int32_t end = operand.start + std::min(instruction.neededLanes, operand.lanes);
      needed[operand.index] =
          goesLaneByLane(instruction, i) ? std::max(needed[operand.index], end) : kAllLanes;
    }
  }
  std::erase_if(path, isUnused);
}

} // namespace openreg::machine
