#pragma once

#include <unordered_map>

#include "simulator/machine/Races.h"
#include "simulator/machine/Register.h"

namespace openreg::machine {

/// What the threads of one block have done to shared or to global memory since their last barrier.
///
/// As in Note [Races between programs], it keeps only a log for as long as each element that is
/// written is one thread's alone. An access that repeats an earlier one, lane for lane, changes
/// nothing of that. Otherwise it works out which threads have used each element.
class BlockHistory {
 public:
  struct Use {
    const Instruction* instruction = nullptr; ///< Null if there has been none.
    uint32_t time = 0; ///< Counts the barriers of warps.
    int32_t thread = 0;
  };
  struct Conflict {
    Use earlier;
    Use now;
    int64_t pointer;
  };

  /// No access is to less than a cell.
  explicit BlockHistory(int logOfCellSize) : logOfCellSize_(logOfCellSize) {}

  /// Comes before the tiles of an access that has several.
  void beginAccess() {
    firstOfAccess_ = log_.size();
  }

  /// Logs a tile and returns true, unless it has to be checked element by element.
  bool isPrivate(const Instruction& instruction, const Tile& tile);

  std::optional<Conflict> check(
      const Instruction& instruction, const Tile& tile, Registers& registers);

  void synchronizeWarp(int32_t warp) {
    lastInWarp_[warp % kWarpSize] = ++time_;
  }

  void clear() {
    log_.clear();
    firstOfAccess_ = 0;
    hasStores_ = false;
    isAllFixed_ = true;
    if (indexed_ > 0 || isDetailed_ || time_ > 0) {
      clearDetails();
    }
  }

 private:
  struct Entry {
    Tile tile;
    const Instruction* instruction;
    uint32_t time;
    bool isStore;
    int64_t begin; ///< Its lowest address,
    int64_t end; ///< and the one after its highest.

    bool isLike(const Entry& other) const;
  };

  struct Cell {
    Use write;
    std::array<Use, 2> reads; ///< Since that write: the latest, and one by another thread.
    Word value = 0; ///< The whole element that the write stored.
    bool hasManyStorers = false; ///< Several threads have stored that value, so each may read it.

    void noteRead(const Use& now);
  };
  static constexpr int64_t kCellsInAPage = 16;
  using Page = std::array<Cell, kCellsInAPage>;

  /// The quick test, while the log is short.
  bool isPlainlyPrivate(const Entry& entry) const;
  /// The same by sets of bytes, which first take in the whole log.
  bool isPrivateBySets(const Entry& entry);
  /// Whether it is like one of the last entries before that position.
  bool repeats(const Entry& entry, size_t position) const;

  /// Calls `visit(cell, use, pointer, data)` for each cell of a tile, until it returns true.
  template <typename Visit>
  void forEachCell(const Tile& tile, Use use, const Visit& visit);
  Cell& cellAt(int64_t index);
  void replay(Registers& registers);
  bool isOrdered(const Use& earlier, const Use& now) const;
  /// Gives the earlier use that the write conflicts with, or null.
  const Use* conflictOfWrite(const Cell& cell, const Use& now) const;
  void clearDetails();

  int logOfCellSize_;
  std::vector<Entry> log_;
  size_t firstOfAccess_ = 0;
  bool hasStores_ = false;

  // Fixed accesses come in one order in every block, so one that was private once is so again, if
  // all since the barrier are fixed.
  bool isAllFixed_ = true;
  bool wasAlwaysPrivate_ = true;
  const Instruction* latestPrivate_ = nullptr; ///< Of the fixed ones, while all were private.

  size_t indexed_ = 0; ///< How many of the log's entries are in the sets.
  EarlierUses used_;
  bool hasSharedReads_ = false; ///< Two threads may have read one element.

  bool isDetailed_ = false;
  std::unordered_map<int64_t, Page> pages_;
  std::pair<int64_t, Page*> lastPage_{-1, nullptr};
  uint32_t time_ = 0;
  std::array<uint32_t, kWarpSize> lastInWarp_{}; ///< A block has no more warps than that.
};

} // namespace openreg::machine
