/// A kernel, as a front end gives it to the machine. See Note [The machine].
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "simulator/machine/Operations.h"

namespace openreg::machine {

/// Of a program in its grid.
using Coordinates = std::array<int32_t, 3>;

/// Neighbouring lanes of a register. Only the result of a `Copy` may be part of one.
struct Operand {
  int32_t index;
  int32_t start = 0;
  int32_t lanes = 1;
};

struct Axis {
  int64_t size;
  int64_t stride; ///< In the operand's lanes.
};

/// Of a `Copy`: the result's axes, from the outermost.
struct Layout {
  std::vector<Axis> axes;
};

/// Of a `Dot` of `rows` by `depth` with `depth` by `columns`. Any further lanes are a batch.
struct Product {
  int64_t rows;
  int64_t depth;
  int64_t columns;
};

/// Of a `Reduce`, which folds an axis of `size` whose neighbours are `stride` lanes apart.
struct Reduction {
  Op combiner;
  int64_t size;
  int64_t stride;
};

/// Of an `Atomic`, whose combiner takes the old value and then the operands. With none it only
/// loads. The result, which it has only if that is used, is the old value's bits.
struct Update {
  std::optional<Op> combiner;
};

struct Target {
  int32_t index; ///< Of an instruction.
};

/// Of an `Assert` or an `Expect`.
struct Message {
  std::string text;
  std::string kind; ///< The finding's. It and the advice are only for an `Expect`.
  std::string fix;
  bool showsValue;
};

/// Of a `Print`.
struct Format {
  enum class Style : std::uint8_t { Nothing, Signed, Unsigned, Hexadecimal, Float };
  std::string prefix;
  Style style;
  int digits;
  std::vector<int64_t> shape;
};

enum class Rounding : std::uint8_t { Nearest, TowardZero, Down, Up };

constexpr int32_t kAllLanes = INT32_MAX;

struct Instruction {
  Op op;
  Type type;
  std::optional<Operand> result; ///< In another register than any operand.
  std::vector<Operand> operands;
  std::variant<std::monostate, Layout, Product, Reduction, Update, Target, Message, Format>
      attributes;
  Rounding rounding = Rounding::Nearest;
  bool makesOffset = false; ///< Its result goes into a pointer.
  bool mayBorrow = false; ///< Of a `Load` whose result is dead before the next store or jump.
  bool isVolatile = false; ///< Of an access.
  /// Of an access on a specialized path whose pointers and mask are the same in every program.
  bool isFixed = false;
  int32_t alignment = 1; ///< The bytes of a vector, of which the next accesses are the rest.
  /// How many of the first lanes matter, of its result or of what it stores. The rest are garbage.
  int32_t neededLanes = kAllLanes;
  std::string line; ///< In the kernel's source.
  const Instruction* original = nullptr; ///< Of which it is a copy, in a specialized kernel.

  template <typename Attributes>
  const Attributes& as() const {
    return *std::get_if<Attributes>(&attributes);
  }

  /// Whether it is an access that may change memory.
  bool writes() const {
    return op == Op::Store || (op == Op::Atomic && as<Update>().combiner);
  }
};

struct RegisterType {
  int32_t lanes;
  int32_t width;
  int32_t storage; ///< Registers that are never live together may have the same number here.
  int64_t initial = 0; ///< The bits in each lane at the launch.
  bool isKept = false; ///< It has storage of its own, and each program leaves those bits in it.
};

struct Parameter {
  std::string name;
  size_t position; ///< Among the kernel's arguments, as its language's errors count them.
  Type type;
  bool isPointer;
  bool mayBeRead;
  bool mayBeWritten;
};

/// The registers of one lane that the machine fills. One for each parameter follows them.
enum class Fixed : std::uint8_t {
  ProgramX,
  ProgramY,
  ProgramZ,
  GridX,
  GridY,
  GridZ,
  IsInspected, ///< A mask, so that a kernel can skip what only its `Expect`s need.
  FirstParameter,
};

enum class Space : std::uint8_t { Shared, Local, Parameter };

/// See Note [On-chip memory].
struct Array {
  std::string name;
  Space space;
  int64_t address;
  int64_t offset; ///< Of its bytes, among those of all arrays.
  int64_t size;
  int64_t count; ///< A local array has one copy for each thread,
  int64_t stride; ///< and they are this far apart.
  size_t firstParameter; ///< Of those whose bits it starts with, if its space says so.

  int64_t extent() const {
    return count * stride;
  }
};

constexpr int32_t kWarpSize = 32;

struct Program {
  std::string name;
  std::vector<Parameter> parameters;
  std::vector<RegisterType> registers;
  std::vector<Instruction> instructions;
  /// The shape of a block of threads, which are the lanes. Zeros if the language has no threads.
  std::array<int32_t, 3> threads{};
  std::vector<Array> arrays;
  int32_t entry = 0; ///< A machine runs the instructions before this one only in its first program.

  int32_t threadCount() const {
    return threads[0] * threads[1] * threads[2];
  }
};

/// Throws a `ValueError` unless each instruction fits its row of the table and stays within its
/// registers. A program that passes cannot harm the host.
void verify(const Program& program);

/// A line for each instruction, as in `r9[1024] = Add.F32 r7[1024], r8[1024]`.
std::string disassemble(const Program& program);
std::string disassemble(const Instruction& instruction);

} // namespace openreg::machine
