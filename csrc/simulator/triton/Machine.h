#pragma once

#include "simulator/triton/Memory.h"
#include "simulator/triton/Registers.h"
#include "simulator/triton/Taints.h"

namespace openreg::triton {

class Inspector;

/// Runs programs of one launch, one after another. See Note [Triton kernels].
class Machine {
 public:
  /// `inspector` is null unless the sanitizer is on.
  Machine(const Program& program, const Arguments& arguments, Inspector* inspector);

  void start(const Coordinates& id);

  enum class Outcome : std::uint8_t {
    Finished,
    Paused, ///< It has had a long turn.
    Waiting, ///< It has polled the same addresses as in its last turn, again and again.
  };

  /// Throws a `Fault`, or what the inspector throws.
  Outcome resume();

  void stopInspecting();

  /// Where it has paused.
  std::string describePlace() const;

 private:
  void compute(const Instruction& instruction);
  /// The runs of a load, a store or an atomic, each checked and with its data.
  std::span<const Run> reach(const Instruction& instruction);
  /// Returns whether it changed memory.
  bool updateAtomically(const Instruction& instruction, std::span<const Run> runs);
  void checkAssertion(const Instruction& instruction) const;
  void print(const Instruction& instruction) const;

  const Program& program_;
  const Arguments& arguments_;
  Inspector* inspector_;
  Memory memory_;
  Registers registers_;
  Taints taints_;
  std::vector<Run> runs_;
  std::array<std::vector<int64_t>, 2> scratch_;
  Coordinates id_{};
  size_t next_ = 0;
  std::pair<int64_t, int64_t> lastPolled_; ///< The lowest and the highest pointer.
};

} // namespace openreg::triton
