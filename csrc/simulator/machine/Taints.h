/// Note [Taints]
///
/// A kernel may load unwritten memory and then mask it away, or overflow an offset in a lane that
/// it never uses. Neither is a bug. So such a lane is only marked, and the mark follows it through
/// the program until it reaches memory, an address or a branch. Most programs never have a mark,
/// and pay nothing for them.
#pragma once

#include "simulator/machine/Executable.h"

namespace openreg::machine {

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
  Taints(const Executable& executable, Registers& registers)
      : executable_(executable), registers_(registers) {}

  /// If not, no lane has a taint, and the next four must not be called.
  bool isActive() const {
    return isActive_;
  }
  bool mayHaveAny(const Operand& which) const {
    return !lanes_[which.index].empty();
  }
  const Taint& at(const Operand& which, int64_t lane) const {
    static constexpr Taint kNone;
    const std::vector<Taint>& lanes = lanes_[which.index];
    return lanes.empty() ? kNone : lanes[lanes.size() == 1 ? 0 : which.start + lane];
  }
  void set(const Operand& which, int64_t lane, const Taint& taint);
  void clean(const Operand& which);

  void activate();
  void clear() {
    isActive_ = false;
  }

  /// Taints the result of an instruction that has just computed it.
  void follow(const Step& step) {
    if (isActive_ || (step.mayTaint && givesRise(step))) {
      propagate(step);
    }
  }

  /// Whether one that `mayTaint` has just wrapped an offset, or undefined a lane.
  bool givesRise(const Step& step);

 private:
  void propagate(const Step& step);
  void throughCopy(const Instruction& instruction);
  void throughProduct(const Instruction& instruction);
  Taint throughLane(const Instruction& instruction, int64_t lane);
  Taint throughArithmetic(const Instruction& instruction, int64_t lane);
  Taint worstOf(const Operand& which, int64_t first, Axis axis) const;
  /// Whether one operand has no taint, and has the value that settles the result by itself.
  bool isSettledBy(const Instruction& instruction, int64_t lane, int64_t value);

  const Executable& executable_;
  Registers& registers_;
  bool isActive_ = false;
  std::vector<std::vector<Taint>> lanes_; ///< By register. Empty for one that has none.
  std::vector<int32_t> wrapped_;
};

} // namespace openreg::machine
