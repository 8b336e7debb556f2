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

  // Machine.cpp
  template <bool kIsInspected>
  Outcome run();
  void compute(const Step& step);
  void computeLanes(const Step& step, Register& result);
  void copy(const Step& step);
  bool loadOrStoreScalar(const Step& step);
  bool jumps(const Step& step);
  bool anyLaneIs(bool truth, const Operand& mask);
  /// Returns whether the program has polled for long enough to give way.
  bool runOther(const Step& step, Polls& polls);
  void computeOverBlock(const Step& step);
  void checkAssertion(const Instruction& instruction);

  // Accesses.cpp
  /// For the plainest case. Returns false if it has done nothing, as does `loadOrStoreScalar`.
  bool loadOrStoreRow(const Step& step);
  bool passesQuickly(const Instruction& instruction, const Run& run);
  void loadOrStore(const Step& step);
  /// Writes out what a load gives in the lanes that are masked.
  void fillWithOthers(const Step& step);
  /// Sets `tiles_` for an access, each checked and with its data.
  void reach(const Instruction& instruction);
  void listTiles(const Instruction& instruction);
  bool anyLaneIsMasked(const Instruction& instruction) const;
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
  Coordinates id_{};
  const Step* next_ = nullptr;
  std::pair<int64_t, int64_t> lastPolled_;
  Word polledValue_ = 0;
};

} // namespace openreg::machine
