#include <c10/util/ArrayRef.h>
#include <c10/util/overloaded.h>

#include <iomanip>
#include <sstream>

#include "simulator/machine/Program.h"

namespace openreg::machine {
namespace {

void show(std::ostream& out, const Operand& operand) {
  out << 'r' << operand.index;
  if (operand.start != 0) {
    out << '[' << operand.start << ':' << operand.start + operand.lanes << ']';
  } else if (operand.lanes > 1) {
    out << '[' << operand.lanes << ']';
  }
}

void showAttributes(std::ostream& out, const Instruction& instruction) {
  std::visit(
      c10::overloaded(
          [](std::monostate) {},
          [&](const Layout& layout) {
            for (const auto& [size, stride] : layout.axes) {
              out << " (" << size << " by " << stride << ')';
            }
          },
          [&](const Product& product) {
            out << " of " << product.rows << 'x' << product.depth << 'x' << product.columns;
          },
          [&](const Reduction& reduction) {
            out << " with " << rowOf(reduction.combiner).name << " (" << reduction.size << " by "
                << reduction.stride << ')';
          },
          [&](const Update& update) {
            if (update.combiner) {
              out << " with " << rowOf(*update.combiner).name;
            }
          },
          [&](const Target& target) { out << " to " << target.index; },
          [&](const Message& message) { out << ' ' << std::quoted(message.text); },
          [&](const Format& format) { out << ' ' << std::quoted(format.prefix); }),
      instruction.attributes);
}

} // namespace

std::string disassemble(const Instruction& instruction) {
  static constexpr std::array kRoundings{"", ".rz", ".rd", ".ru"};
  std::ostringstream out;
  if (instruction.result) {
    show(out, *instruction.result);
    out << " = ";
  }
  const Operation& row = rowOf(instruction.op);
  out << row.name;
  if (row.types != kNoType) {
    out << '.' << kTypeNames[static_cast<size_t>(instruction.type)];
  }
  out << kRoundings[static_cast<size_t>(instruction.rounding)];
  const char* separator = " ";
  for (const Operand& operand : instruction.operands) {
    out << separator;
    show(out, operand);
    separator = ", ";
  }
  showAttributes(out, instruction);
  return out.str();
}

std::string disassemble(const Program& program) {
  std::ostringstream out;
  out << program.name << ":\n";
  auto index = static_cast<size_t>(Fixed::FirstParameter);
  for (const Parameter& parameter : program.parameters) {
    out << "      r" << index++ << " is `" << parameter.name << "`\n";
  }
  for (; index < program.registers.size(); ++index) {
    if (const int64_t bits = program.registers[index].initial; bits != 0) {
      out << "      r" << index << " is " << bits << '\n';
    }
  }
  index = 0;
  for (const Instruction& instruction : program.instructions) {
    out << std::right << std::setw(4) << index++ << "  " << std::left << std::setw(64)
        << disassemble(instruction) << " # " << instruction.line << '\n';
  }
  return out.str();
}

} // namespace openreg::machine
