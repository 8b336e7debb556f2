/// Note [Programs that wait]
///
/// Programs run in order wherever the order could show. One that keeps polling makes way for later
/// ones, so they may wait for each other as they do on a GPU. When all of them are waiting, it may
/// be for another stream or for the host. The launch then leaves the launching thread, and goes on
/// waiting on its stream's worker until it times out.
///
/// A card holds only so many programs at once. If all of those are waiting, the rest are started
/// all the same. If that ends the wait, the kernel would hang on the card, and it is a fault.
#pragma once

#include <list>

#include "simulator/machine/Machine.h"
#include "simulator/machine/Watchdog.h"

namespace openreg::machine {

/// Some programs of a launch, on one thread.
class Programs {
 public:
  /// Those with the indices from `begin` to `end`. `inspector` may be null.
  Programs(
      const Executable& executable,
      const Arguments& arguments,
      Inspector* inspector,
      int64_t begin,
      int64_t end);

  /// Returns true once all have finished, and false if all that are left are waiting.
  bool run(Watchdog& watchdog);

  /// Goes on after that. Throws a `Fault` if they wait for longer than the timeout.
  void finish(Watchdog& watchdog);

  /// Before the inspector goes away.
  void stopInspecting();

 private:
  /// Resumes one of the resident programs, and retires it if it finishes.
  Machine::Outcome resume(std::list<Machine>::iterator machine);
  Machine::Outcome startNext(Watchdog& watchdog);
  bool canStartMore() const;
  /// Gives each resident program a turn.
  void resumeAll(Watchdog& watchdog);

  const Executable& executable_;
  const Arguments& arguments_;
  Inspector* inspector_;
  int64_t next_;
  int64_t end_;
  std::list<Machine> resident_; ///< The newest first.
  std::list<Machine> idle_;
  size_t mostResident_;
  /// The oldest of the programs that filled the card and were all waiting, what it saw, and where.
  const Machine* stuck_ = nullptr;
  Word valueOfStuck_ = 0;
  std::string placeOfStuck_;
  int64_t progress_ = 0; ///< Counts the turns in which a program did more than wait.
};

/// Every program of a launch, on several threads if their order cannot show.
void runInParallel(const Executable& executable, const Arguments& arguments, Watchdog& watchdog);

int64_t countPrograms(const Coordinates& grid);

} // namespace openreg::machine
