#include "simulator/triton/Program.h"

#include <c10/util/Exception.h>
#include <c10/util/StringUtil.h>

#include <algorithm>
#include <cfenv>

#include "simulator/triton/Libdevice.h"

namespace openreg::triton {
namespace {

using native::hostIsa;
using native::Isa;

/// A name may end in `@rd`, `@ru` or `@rz`, to round down, up or toward zero.
void findFunctions(Instruction& instruction) {
  for (std::string_view name : c10::split(instruction.text, ' ')) {
    if (const size_t at = name.find('@'); at != std::string_view::npos) {
      const char direction = name.back();
      instruction.rounding =
          direction == 'd' ? FE_DOWNWARD : (direction == 'u' ? FE_UPWARD : FE_TOWARDZERO);
      name = name.substr(0, at);
    }
    Function function = OPENREG_KERNEL(findFunction)(name);
    function = function != nullptr ? function : findInLibdevice(name);
    TORCH_CHECK_NOT_IMPLEMENTED(
        function != nullptr, instruction.line, ": openreg cannot run the function ", name, ".");
    instruction.functions.push_back(function);
  }
  if (instruction.makesOffset) {
    instruction.wraps = OPENREG_KERNEL(findFunction)("wraps." + instruction.text);
  }
}

} // namespace

std::string describe(const Coordinates& program) {
  return c10::str("(", program[0], ", ", program[1], ", ", program[2], ")");
}

Program::Program(
    std::string name,
    std::vector<Parameter> parameters,
    std::vector<Instruction> instructions,
    int64_t registerBytes)
    : name(std::move(name)),
      parameters(std::move(parameters)),
      instructions(std::move(instructions)),
      registerBytes(registerBytes) {
  for (Instruction& each : this->instructions) {
    const bool isAtomic = each.opcode == Opcode::Atomic;
    if ((isAtomic || each.opcode == Opcode::Compute) && !each.text.empty()) {
      findFunctions(each);
    }
    if (isAtomic || each.opcode == Opcode::Load || each.opcode == Opcode::Store) {
      widestAccess = std::max(widestAccess, each.count);
    }
    cost += each.count;
    isSerial |= isAtomic || each.opcode == Opcode::Print;
    synchronizes |= isAtomic && each.result;
  }
}

} // namespace openreg::triton
