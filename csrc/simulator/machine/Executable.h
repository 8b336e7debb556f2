#pragma once

#include "simulator/machine/Shortcuts.h"

namespace openreg::machine {

/// An instruction, with its functions looked up and its first registers at hand.
struct Step {
  /// What the machine's loop switches on. The commonest cases come first.
  enum class Kind : std::uint8_t { Scalar, Lanewise, Load, Store, Move, Copy, Jump, Other, Return };

  Kind kind; ///< A `Scalar` and a `Move` have only registers of one lane.
  uint8_t size = 0; ///< Of an access's elements.
  bool jumpsIfAny = false;
  bool jumpsIfNone = false;
  bool jumpsUnlessAll = false;
  bool mayBorrow = false;
  int32_t alignment = 1; ///< Of an access's pointers.
  bool mayTaint = false; ///< Though its operands have no taint.
  int32_t target = 0;
  int32_t fixedAccess = -1; ///< Its number among the accesses that are fixed.
  int32_t result = 0;
  int32_t neededLanes = 0; ///< Of its result.
  std::array<int32_t, 3> operands{}; ///< Its last stands for those that it lacks.
  std::array<int32_t, 3> starts{}; ///< Of those operands.
  Function function; ///< A `Reduce` and an `Atomic` have their combiner's.
  Shortcut shortcut = nullptr;
  Function overflows; ///< For one that makes an offset. See `findOverflowTest`.
  const Instruction* instruction;
};

/// A program that has been verified, and is ready to run.
struct Executable {
  explicit Executable(Program source);
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;

  int32_t indexOf(const Instruction& instruction) const {
    return static_cast<int32_t>(&instruction - program.instructions.data());
  }

  Program program;
  std::vector<Step> steps;
  int64_t cost = 0; ///< The lanes of all its instructions. A loop counts as a great many.
  int64_t onChipBytes = 0;
  int32_t fixedAccesses = 0;
  int logOfSmallestElement = 3; ///< Of the size, among its accesses.
  bool isSerial = false; ///< The order of its programs shows, in atomics or in output.
  bool synchronizes = false; ///< It looks at the result of an atomic.
};

/// Has no `onWords` if the table has no such row.
Function functionFor(Op op, Type type);

} // namespace openreg::machine
