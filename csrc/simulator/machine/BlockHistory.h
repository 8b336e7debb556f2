#pragma once

#include <unordered_map>

#include "simulator/machine/Races.h"

namespace openreg::machine {

/// What the threads of one block have done to global memory since their last barrier.
///
/// As in Note [Races between programs], it keeps only sets and a log for as long as each element is
/// one thread's alone. An access that repeats an earlier one, lane for lane, changes nothing of
/// that.
class BlockHistory {
 public:
  struct Conflict {
    OnChipMemory::Use earlier;
    OnChipMemory::Use now;
    int64_t pointer;
  };

  /// Comes before the tiles of an access that has several.
  void beginAccess() {
    firstOfAccess_ = log_.size();
  }

  /// Logs a tile and returns true, unless it has to be checked element by element.
  bool isPrivate(const Instruction& instruction, const Tile& tile, const OnChipMemory& clock);

  std::optional<Conflict> check(
      const Instruction& instruction,
      const Tile& tile,
      Registers& registers,
      const OnChipMemory& clock);

  void clear();

 private:
  struct Entry {
    Tile tile;
    OnChipMemory::Use use; ///< Without its thread.
  };

  /// Calls `visit(cell, use, pointer, data)` for each cell of a tile, until it returns true.
  template <typename Visit>
  void forEachCell(const Entry& entry, const OnChipMemory& clock, const Visit& visit);
  void replay(Registers& registers, const OnChipMemory& clock);

  EarlierUses used_;
  std::vector<Entry> log_;
  size_t firstOfAccess_ = 0;
  bool hasSharedReads_ = false; ///< Two threads may have read one element.
  bool isDetailed_ = false;
  std::unordered_map<int64_t, OnChipMemory::Cell> cells_; ///< By address.
};

} // namespace openreg::machine
