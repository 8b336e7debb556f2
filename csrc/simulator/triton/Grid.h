/// Note [Programs that wait]
///
/// Programs run in order wherever the order could show. One that keeps polling makes way for later
/// ones, so they may wait for each other as they do on a GPU. When all of them are waiting, it may
/// be for another stream or for the host. The launch then leaves the launching thread, and goes on
/// waiting on its stream's worker until it times out.
#pragma once

#include <list>

#include "simulator/triton/Machine.h"
#include "simulator/triton/Watchdog.h"

namespace openreg::triton {

/// Some programs of a launch, on one thread.
class Programs {
 public:
  /// Those with the indices from `begin` to `end`. `inspector` may be null.
  Programs(
      const Program& program,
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
  Machine::Outcome startNext();

  const Program& program_;
  const Arguments& arguments_;
  Inspector* inspector_;
  int64_t next_;
  int64_t end_;
  std::list<Machine> resident_; ///< The newest first.
  std::list<Machine> idle_;
  int64_t progress_ = 0; ///< Counts the turns in which a program did more than wait.
};

/// Every program of a launch, on several threads if their order cannot show.
void runInParallel(const Program& program, const Arguments& arguments, Watchdog& watchdog);

int64_t countPrograms(const Coordinates& grid);

} // namespace openreg::triton
