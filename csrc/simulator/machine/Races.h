/// Note [Races between programs]
///
/// `History` knows who has used each element, which costs several times the memory itself. Most
/// launches do not need it, since no program touches what another writes. So until one does, there
/// is only a set of the bytes that earlier programs have read, one of those that they have written,
/// and a log. At the first overlap the log is replayed into a `History`, which takes over.
#pragma once

#include "simulator/machine/ByteSet.h"
#include "simulator/machine/History.h"
#include "simulator/machine/Lanes.h"

namespace openreg::machine {

/// What the programs before the current one have done to an allocation.
struct EarlierUses {
  ByteSet reads;
  ByteSet writes;
};

/// Evenly spaced ranges of addresses that one instruction has used.
struct Footprint {
  int64_t begin;
  int64_t bytes; ///< In each.
  int64_t count;
  int64_t apart; ///< Positive, unless there is only one.

  static Footprint of(const Tile& tile, int64_t size);

  int64_t end() const {
    return begin + ((count - 1) * apart) + bytes;
  }
  void addTo(ByteSet& set) const;
  bool overlaps(ByteSet& set) const;
};

class Races {
 public:
  /// A kernel that `synchronizes` orders its programs by atomics, which only a `History` follows.
  explicit Races(bool synchronizes);

  void switchTo(const Coordinates& program);

  /// Logs an access and returns true, unless it has to be checked against `history()`.
  bool isPrivate(const Instruction& instruction, const Footprint& footprint, EarlierUses& earlier);

  History& history();

 private:
  struct Entry {
    Coordinates program;
    const Instruction* instruction;
    Footprint footprint;
    EarlierUses* earlier;
  };

  Coordinates program_{};
  std::vector<Entry> log_;
  size_t firstOfProgram_ = 0; ///< In the log.
  std::optional<History> history_;
};

} // namespace openreg::machine
