#pragma once

#include <set>

#include "simulator/sanitizer/Inspection.h"
#include "simulator/triton/Coverage.h"
#include "simulator/triton/Memory.h"
#include "simulator/triton/Races.h"
#include "simulator/triton/Taints.h"

namespace openreg::triton {

/// The sanitizer's checks inside one launch. See Note [Inspected kernels].
///
/// Each check comes before the access. A finding that stops the launch is thrown.
class Inspector {
 public:
  Inspector(const Program& program, const Arguments& arguments, sanitizer::Inspection& inspection);

  void switchTo(const Coordinates& id);

  /// For `offset-overflow`, `out-of-bounds`, and addresses or masks that are garbage.
  void checkPointers(
      const Instruction& instruction,
      const Registers& registers,
      Taints& taints,
      std::span<const Run> runs);

  /// For `uninitialized-read` and `program-race`. The runs have their data.
  void checkData(
      const Instruction& instruction,
      const Registers& registers,
      Taints& taints,
      std::span<const Run> runs);

  void checkBranch(const Instruction& instruction, Taints& taints);

  /// Tells the sanitizer what the launch has touched.
  void finish();

 private:
  using Axis = std::pair<int64_t, int64_t>; ///< A stride in bytes, and a size.

  /// What is known of an argument. The first is for pointers that came from none.
  struct Target {
    sanitizer::Allocation allocation;
    bool mayBeWritten = false; ///< Its storage, through any argument.
    /// Of a view that has gaps: its axes from the longest stride down, and the bytes in a row.
    std::vector<Axis> axes;
    int64_t row = 0;
    int64_t extent = 0;
    Coverage reads;
    Coverage writes;
    std::string_view lastStore; ///< Its line.
  };

  void findGaps(const Buffer& buffer, Target& target);
  void checkBounds(const Instruction& instruction, int64_t pointer, int64_t bytes);
  /// Taints the lanes that load unwritten bytes.
  void checkWritten(
      const Instruction& instruction, int64_t pointer, const Run& run, Taints& taints);
  void markWritten(const Instruction& instruction, int64_t pointer, const Run& run, Taints& taints);
  void checkRaces(
      const Instruction& instruction, const Registers& registers, int64_t pointer, const Run& run);
  const sanitizer::Allocation& allocationOf(int64_t pointer);

  std::string access(const Instruction& instruction, int64_t pointer) const;
  /// `now` says what the program does with the garbage.
  void reportUnwritten(const Taint& taint, const std::string& now);
  /// A launch that goes on reports each kind only once for each instruction.
  bool isNew(std::string_view kind);
  void report(const char* kind, const std::string& text);

  const Program& program_;
  const Arguments& arguments_;
  sanitizer::Inspection& inspection_;
  std::vector<Target> targets_;
  Races races_;
  Coordinates id_{};
  const Instruction* current_ = nullptr;
  std::set<std::pair<std::string_view, const Instruction*>> reported_;
};

} // namespace openreg::triton
