#include "simulator/machine/Printing.h"

#include <bit>
#include <cinttypes>
#include <cstdio>
#include <cstring>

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

/// CUDA's `vprintf`, whose arguments lie one after another, each aligned to its size.
class Formatter {
 public:
  Formatter(Memory& memory, int64_t arguments, const std::string& line)
      : memory_(memory), next_(arguments), line_(line) {}

  void print(int64_t pointer) {
    const std::string format = readText(pointer);
    for (size_t at = 0; at < format.size(); ++at) {
      const size_t end = format.find_first_not_of("+-# .0123456789*hlz", at + 1);
      if (format[at] != '%' || end == std::string::npos) {
        std::putchar(format[at]);
      } else {
        printField(format.substr(at, end - at), format[end]);
        at = end;
      }
    }
  }

 private:
  template <typename T>
  T read(int64_t pointer) {
    const char* const data = memory_.find(pointer, sizeof(T));
    if (data == nullptr) {
      throw Fault(700, "an illegal memory access was encountered", "printf reads it, at " + line_);
    }
    T value;
    std::memcpy(&value, data, sizeof(T));
    return value;
  }

  template <typename T>
  T take() {
    constexpr auto kSize = static_cast<int64_t>(sizeof(T));
    next_ = ((next_ + kSize - 1) / kSize * kSize) + kSize;
    return read<T>(next_ - kSize);
  }

  std::string readText(int64_t pointer) {
    std::string text;
    while (const char letter = read<char>(pointer++)) {
      text += letter;
    }
    return text;
  }

  /// The host's format is built anew, so that it cannot ask for another argument than it is given.
  void printField(const std::string& written, char conversion) {
    std::string field;
    for (const char each : written) {
      if (each == '*') {
        field += std::to_string(take<int32_t>());
      } else if (std::strchr("hlz", each) == nullptr) {
        field += each;
      }
    }
    const bool isLong = written.find_first_of("lz") != std::string::npos;
    if (std::strchr("fFeEgGaA", conversion) != nullptr) {
      std::printf((field + conversion).c_str(), take<double>());
    } else if (conversion == 's') {
      std::printf((field + conversion).c_str(), readText(take<int64_t>()).c_str());
    } else if (conversion == 'p') {
      std::printf("0x%" PRIx64, take<int64_t>());
    } else if (std::strchr("diouxXc", conversion) == nullptr) {
      std::putchar(conversion);
    } else if (isLong && conversion != 'c') {
      std::printf((field + 'l' + conversion).c_str(), take<int64_t>());
    } else {
      std::printf((field + conversion).c_str(), take<int32_t>());
    }
  }

  Memory& memory_;
  int64_t next_;
  const std::string& line_;
};

} // namespace

void printFormatted(
    const Instruction& instruction, Registers& registers, Memory& memory, int32_t threads) {
  const std::vector<Operand>& operands = instruction.operands;
  for (int32_t lane = 0; lane < threads; ++lane) {
    if (registers.at(operands[0], lane) != 0) {
      Formatter(memory, registers.at(operands[2], lane), instruction.line)
          .print(registers.at(operands[1], lane));
    }
  }
  std::fflush(stdout);
}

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
