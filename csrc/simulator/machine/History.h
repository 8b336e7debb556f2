#pragma once

#include <c10/util/FunctionRef.h>
#include <c10/util/flat_hash_map.h>

#include <deque>

#include "simulator/machine/Program.h"

namespace openreg::machine {

/// Remembers which program of a launch has used each element, to find two that conflict.
///
/// One program's access is ordered before another's if the first then does an atomic, and the
/// second looks at the result of a later one at that address, directly or through further programs.
class History {
 public:
  /// One execution of an instruction. Their indices are in the order of time.
  struct Use {
    Coordinates program;
    const Instruction* instruction;
  };
  struct Conflict {
    Use earlier;
    int64_t address;
  };

  void switchTo(const Coordinates& program);

  /// The calls below belong to this instruction.
  void begin(const Instruction& instruction);

  // The elements have `size` bytes, and are aligned.
  std::optional<Conflict> read(int64_t address, int64_t count, int64_t size);
  /// `keeps(i)` tells whether element `i` has already the value that it is given.
  std::optional<Conflict> write(
      int64_t address, int64_t count, int64_t size, c10::function_ref<bool(int64_t)> keeps);

  /// Every signal releases what the program has done so far.
  void signal(int64_t address, bool acquires);

 private:
  using Time = uint32_t; ///< An index of `uses_`. Zero is never.

  struct Page {
    int64_t cellSize = 0; ///< The smallest element that has been used in it.
    std::vector<Time> writers; ///< The latest.
    std::vector<Time> readers; ///< The earliest since.
  };
  struct Signal {
    Time time;
    int64_t address;
    bool acquires;
  };

  /// Calls `visit(writers, readers, count, cellSize, address)` for the cells in each page.
  template <typename Visit>
  std::optional<Conflict> forEachPage(
      int64_t address, int64_t count, int64_t size, const Visit& visit);
  /// Whether none of them is from before the program's current turn.
  bool areOwn(const Time* times, int64_t count) const;
  bool isOrdered(Time earlier);

  std::deque<Use> uses_{1};
  Coordinates program_{};
  Time turn_ = 0; ///< When the program was last resumed.
  ska::flat_hash_map<int64_t, Page> pages_;
  std::vector<Signal> signals_;
  ska::flat_hash_map<int64_t, Time> acquired_; ///< In this turn, by address.
  Time lastOrdered_ = 0;
};

} // namespace openreg::machine
