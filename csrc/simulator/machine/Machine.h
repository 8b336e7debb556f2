#pragma once

#include "simulator/machine/Executable.h"
#include "simulator/machine/Memory.h"
#include "simulator/machine/Taints.h"

namespace openreg::machine {

class Inspector;

/// Runs programs of one launch, one after another. See Note [The machine].
class Machine {
 public:
  /// `inspector` is null unless the sanitizer is on.
  Machine(const Executable& executable, const Arguments& arguments, Inspector* inspector);

  void start(Coordinates id);

  enum class Outcome : std::uint8_t {
    Finished,
    Paused, ///< It has had a long turn.
    Waiting, ///< It has polled the same addresses as in its last turn, again and again.
  };

  /// Throws a `Fault`, or what the inspector throws.
  Outcome resume();

  void stopInspecting();

  // The next three serve to walk through a program without running it.

  /// Computes one pure step, and returns whether that would give rise to a taint.
  bool evaluate(const Step& step);
  bool jumps(const Step& step);
  Registers& registers() {
    return registers_;
  }

  /// What it last saw with an atomic that changed nothing.
  Word polledValue() const {
    return polledValue_;
  }

  /// Where it has paused.
  std::string describePlace() const;

 private:
  /// The lowest and the highest pointer of the atomics that have changed nothing in this turn.
  struct Polls {
    int count = 0;
    std::pair<int64_t, int64_t> range{INT64_MAX, INT64_MIN};
  };

  /// What a fixed access reached in this machine's first program.
  struct Reached {
    std::vector<Tile> tiles;
    bool isKnown = false;
    bool isRow = false;
    /// Set if the access is as plain as can be: a load borrows this row, and a store copies its
    /// first lanes to it.
    char* row = nullptr;
    size_t bytes = 0;
  };

  // Machine.cpp
  template <bool kIsInspected>
  Outcome run();
  void compute(const Step& step);
  void computeLanes(const Step& step, Register& result);
  void computeLanesOneByOne(const Step& step, Register& result);
  void copy(const Step& step);
  bool loadOrStoreScalar(const Step& step);
  template <bool kIsInspected>
  void loadOrStoreFixed(const Step& step);
  bool anyLaneIs(bool truth, const Operand& mask);
  /// Returns whether the program has polled for long enough to give way.
  bool runOther(const Step& step, Polls& polls);
  void computeOverBlock(const Step& step);
  void checkAssertion(const Instruction& instruction);

  // Accesses.cpp
  /// For the plainest case. Returns false if it has done nothing, as does `loadOrStoreScalar`.
  bool loadOrStoreRow(const Step& step);
  bool passesQuickly(const Instruction& instruction, const Tile& tile);
  bool canBorrow(const Step& step, const Run& row);
  void loadOrStore(const Step& step);
  /// Fills `reached`, or else gives the sanitizer its look at it.
  void reachFixed(const Step& step, Reached& reached);
  void moveTiles(const Step& step, std::span<const Tile> tiles);
  /// Writes out what a load gives in the lanes that are masked.
  void fillWithOthers(const Step& step);
  /// Sets `tiles_` for an access, each checked and with its data.
  void reach(const Instruction& instruction);
  void listTiles(const Instruction& instruction);
  /// If the lanes have neighbouring vectors, the access to their first elements checks them whole.
  bool isCheckedAsVector(const Instruction& instruction);
  /// Replaces tiles by their elements, for an access that has strayed from its tensor.
  void reachElements(const Instruction& instruction);
  /// Returns whether it changed memory.
  bool updateAtomically(const Step& step);

  const Executable& executable_;
  const Arguments& arguments_;
  Inspector* inspector_;
  OnChipMemory onChip_;
  Memory memory_;
  Registers registers_;
  Taints taints_;
  std::vector<Tile> tiles_;
  std::vector<Reached> reached_;
  int64_t restOfVector_ = 0; ///< How many of the next accesses were checked with an earlier one.
  Coordinates id_{};
  const Step* next_ = nullptr;
  std::pair<int64_t, int64_t> lastPolled_;
  Word polledValue_ = 0;
};

} // namespace openreg::machine
