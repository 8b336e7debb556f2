#include "simulator/machine/Printing.h"

#include <bit>
#include <cinttypes>
#include <cstdio>

namespace openreg::machine {
namespace {

void printIndex(int64_t lane, int64_t lanes, const std::vector<int64_t>& shape) {
  const char* separator = "";
  for (const int64_t size : shape) {
    const auto digits = static_cast<int>(std::to_string(size - 1).size());
    lanes /= size;
    std::printf("%s%*" PRId64, separator, digits, lane / lanes % size);
    separator = ", ";
  }
}

void printValue(Word value, const Format& format) {
  switch (format.style) {
    case Format::Style::Float:
      std::printf("%f\n", std::bit_cast<double>(value));
      break;
    case Format::Style::Hexadecimal:
      std::printf("0x%0*" PRIx64 "\n", format.digits, value);
      break;
    case Format::Style::Unsigned:
      std::printf("%" PRIu64 "\n", value);
      break;
    default:
      std::printf("%" PRId64 "\n", value);
  }
}

} // namespace

void print(const Instruction& instruction, Registers& registers, const Coordinates& program) {
  const auto& format = instruction.as<Format>();
  const Operand& values = instruction.operands[0];
  const std::string id = describe(program);
  if (format.style == Format::Style::Nothing) {
    std::printf("pid %s%s\n", id.c_str(), format.prefix.c_str());
  } else {
    for (int64_t lane = 0; lane < values.lanes; ++lane) {
      std::printf("pid %s idx (", id.c_str());
      printIndex(lane, values.lanes, format.shape);
      std::printf(")%s", format.prefix.c_str());
      printValue(registers.at(values, lane), format);
    }
  }
  std::fflush(stdout);
}

} // namespace openreg::machine
