/// Note [Taints]
///
/// A kernel may load unwritten memory and then mask it away, or overflow an offset in a lane that
/// it never uses. Neither is a bug. So such a lane is only marked, and the mark follows it through
/// the program until it reaches memory, an address or a branch. Most programs never have a mark,
/// and pay nothing for them.
#pragma once

#include "simulator/triton/Registers.h"

namespace openreg::triton {

struct Taint {
  /// Of two that meet, the later kind prevails.
  enum class Kind : std::uint8_t {
    None,
    Wrapped, ///< An integer that is short of its true value by `amount`.
    Unwritten, ///< Loaded from the pointer `amount`, and since then only moved or converted.
    Garbage, ///< Computed from such a lane.
  };
  Kind kind = Kind::None;
  int32_t source = 0; ///< The index of the instruction at which it arose.
  int64_t amount = 0;

  bool isUnknown() const {
    return kind >= Kind::Unwritten;
  }
};

class Taints {
 public:
  Taints(const Program& program, const Registers& registers)
      : program_(program), registers_(registers) {}

  /// If not, no lane has a taint, and `at` must not be called.
  bool isActive() const {
    return isActive_;
  }
  void activate();
  void clear() {
    isActive_ = false;
  }

  Taint& at(const Register& which, int64_t lane) {
    return lanes_[(which.offset + (lane * which.width)) / sizeof(int32_t)];
  }

  /// Taints the result of an instruction that has just computed it.
  void follow(const Instruction& instruction) {
    if (isActive_ || (instruction.wraps != nullptr && hasWrapped(instruction))) {
      propagate(instruction);
    }
  }

 private:
  bool hasWrapped(const Instruction& instruction);
  void propagate(const Instruction& instruction);
  void throughCopy(const Instruction& instruction);
  void throughProduct(const Instruction& instruction);
  /// The worst of the operands' lanes, as what is computed from them has it.
  Taint computedFrom(const Instruction& instruction, int64_t lane);
  Taint throughArithmetic(const Instruction& instruction, std::string_view name, int64_t lane);
  /// Whether one operand has no taint, and has the value that settles the result by itself.
  bool isSettledBy(const Instruction& instruction, int64_t lane, int64_t value);

  const Program& program_;
  const Registers& registers_;
  bool isActive_ = false;
  std::vector<Taint> lanes_;
  std::vector<int32_t> wrapped_;
};

} // namespace openreg::triton
