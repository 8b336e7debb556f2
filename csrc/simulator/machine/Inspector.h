#pragma once

#include <map>
#include <set>

#include "simulator/machine/BlockHistory.h"
#include "simulator/machine/Memory.h"
#include "simulator/machine/Races.h"
#include "simulator/machine/Taints.h"
#include "simulator/sanitizer/Inspection.h"

namespace openreg::machine {

/// The sanitizer's checks inside one launch. See Note [Inspected kernels].
///
/// Each check comes before the access. A finding that stops the launch is thrown.
class Inspector {
 public:
  Inspector(
      const Executable& executable, const Arguments& arguments, sanitizer::Inspection& inspection);

  void switchTo(const Coordinates& id, Registers& registers, OnChipMemory& onChip);

  /// For `offset-overflow`, `out-of-bounds`, and addresses or masks that are garbage.
  void checkPointers(
      const Instruction& instruction,
      Registers& registers,
      Taints& taints,
      std::span<const Tile> tiles);

  /// For `uninitialized-read` and `program-race`. The tiles have their data.
  void checkData(
      const Instruction& instruction,
      Registers& registers,
      Taints& taints,
      std::span<const Tile> tiles);

  /// Does both for a load or store of neighbouring elements, while nothing has a taint. Returns
  /// false, and leaves it to them, unless it is plainly right.
  bool passesQuickly(const Instruction& instruction, const Tile& tile);

  /// For an `Expect` that has a false lane.
  void reportUnexpected(const Instruction& instruction, Registers& registers, Taints& taints);

  /// For a `Barrier` or a `WarpBarrier`.
  void synchronize(const Instruction& instruction);

  void checkBranch(const Instruction& instruction, Taints& taints);

  /// Tells the sanitizer what the launch has touched.
  void finish();

 private:
  /// What is known of an argument. The first is for pointers that came from none.
  struct Origin {
    sanitizer::Allocation allocation;
    bool mayBeWritten = false; ///< Its storage, through any argument.
    /// Of a view that has gaps: its axes from the longest stride down, and its rows. All in bytes.
    std::vector<Axis> axes;
    int64_t row = 0;
    int64_t extent = 0;
    EarlierUses* earlier = nullptr; ///< Of its allocation.
    ByteSet reads;
    ByteSet writes;
    ByteSet atomics; ///< That write. A load that polls is how a kernel waits for another stream.
    std::string_view lastStore; ///< Its line.
  };

  /// For the check against other streams. `index` is the origin of the access's pointers.
  void noteUse(const Instruction& instruction, size_t index, const Footprint& footprint);
  void findGaps(const Buffer& buffer, Origin& origin);
  void checkBounds(const Instruction& instruction, int64_t pointer, int64_t bytes);
  /// PTX does not say which sums are unsigned, and a compiler makes `hash % n` of ones that wrap.
  /// So there a wrap counts only if the true offset lies within the pointer's tensor.
  bool mayWrapOnPurpose(int64_t pointer, int64_t shortfall);
  void checkTaintedPointers(const Instruction& instruction, Registers& registers, Taints& taints);
  void checkTile(
      const Instruction& instruction, Registers& registers, Taints& taints, const Tile& tile);
  /// Taints the lanes that load unwritten bytes.
  void checkWritten(const Instruction& instruction, const Run& run, Taints& taints);
  void readUnwritten(
      const Instruction& instruction, int32_t lane, const Taint& taint, Taints& taints);
  void markWritten(const Instruction& instruction, const Run& run, Taints& taints);
  void checkRaces(const Instruction& instruction, Registers& registers, const Run& run);
  const sanitizer::Allocation& allocationOf(int64_t pointer);

  // OnChipChecks.cpp
  void checkArrayBounds(const Instruction& instruction, const Tile& tile);
  void checkOnChip(const Instruction& instruction, Taints& taints, const Tile& tile);
  bool passesQuicklyOnChip(const Instruction& instruction, const Tile& tile);
  void checkWrittenOnChip(const Instruction& instruction, const Run& run, Taints& taints);
  void markWrittenOnChip(const Instruction& instruction, const Run& run, Taints& taints);
  void checkThreads(BlockHistory& history, const Instruction& instruction, const Tile& tile);

  /// Describes it, with the thread if it is the current instruction's.
  std::string access(const Instruction& instruction, int64_t pointer) const;
  /// The advice that fits the kernel's language.
  const char* advice(const char* forTriton, const char* forCuda) const {
    return program_.threadCount() == 0 ? forTriton : forCuda;
  }
  /// `now` says what the program does with the garbage.
  void reportUnwritten(const Taint& taint, const std::string& now);
  /// A launch that goes on reports each kind only once for each instruction.
  bool isNew(std::string_view kind);
  void report(const char* kind, const std::string& text);

  const Executable& executable_;
  const Program& program_;
  const Arguments& arguments_;
  sanitizer::Inspection& inspection_;
  std::vector<Origin> origins_;
  std::map<int64_t, EarlierUses> earlier_; ///< By the start of an allocation.
  Races races_;
  BlockHistory globalHistory_; ///< Of the current program's turn.
  Coordinates id_{};
  Registers* registers_ = nullptr; ///< The current program's, as is the next.
  OnChipMemory* onChip_ = nullptr;
  const Instruction* current_ = nullptr;
  bool isInHistory_ = false; ///< Whether `History::begin` has been called for the current access.
  bool signals_ = false; ///< Whether that access may order programs.
  std::set<std::pair<std::string_view, const Instruction*>> reported_;
};

} // namespace openreg::machine
