/// Note [Triton kernels]
///
/// Triton's front end turns a kernel into its IR, which `openreg/_simulator/triton/` lowers to the
/// few instructions below. A machine interprets them. Each works on a whole block of lanes with
/// vector code, so interpreting costs little, and a new kernel waits for no C++ compiler.
///
/// A lane is an integer or a float of 4 or 8 bytes. Narrower types are held widened, a true mask is
/// all ones, and a pointer carries the argument that it came from.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "simulator/triton/Lanes.h"

namespace openreg::triton {

/// A block of lanes, in the memory that each program has to itself.
struct Register {
  int64_t offset;
  int64_t width; ///< Of a lane.
};

enum class Opcode : std::uint8_t {
  Compute, ///< Calls the function that it names.
  // These three take pointers, a mask and any values. Their detail is the size of an element.
  Load,
  Store,
  Atomic, ///< Its functions, one after another, make the new value from the old and the operands.
  Jump, ///< To its detail, unless it has an operand that is true.
  Assert,
  Print, ///< Its text is a prefix, and its details are a style, a count of digits and a shape.
};

struct Instruction {
  Opcode opcode;
  std::string text; ///< The names of its functions, or a message.
  std::optional<Register> result; ///< Overlaps no operand. An atomic has one only if it is used.
  std::vector<Register> operands;
  int64_t count; ///< Of lanes.
  std::vector<int64_t> details;
  std::string line; ///< In the kernel's source.
  bool makesOffset = false; ///< Its result goes into a pointer.

  // Set by `Program`.
  std::vector<Function> functions;
  Function wraps = nullptr; ///< Tells which lanes of an offset do not fit their 32 bits.
  std::optional<int> rounding; ///< For `fesetround`.
};

struct Parameter {
  std::string name;
  size_t position; ///< Among the kernel's arguments, as Triton's errors count them.
  bool mayBeRead;
  bool mayBeWritten;
};

using Coordinates = std::array<int32_t, 3>;

/// As in `(3, 0, 0)`.
std::string describe(const Coordinates& program);

/// A machine's memory begins with 8 bytes for each of a program's coordinates, then the same for
/// the grid's, and then for each parameter.
struct Program {
  Program(
      std::string name,
      std::vector<Parameter> parameters,
      std::vector<Instruction> instructions,
      int64_t registerBytes);

  std::string name;
  std::vector<Parameter> parameters;
  std::vector<Instruction> instructions;
  int64_t registerBytes;
  int64_t widestAccess = 1; ///< In lanes.
  int64_t cost = 0; ///< The lanes of all its instructions.
  bool isSerial = false; ///< The order of its programs shows, in atomics or in output.
  bool synchronizes = false; ///< It looks at the result of an atomic.
};

} // namespace openreg::triton
