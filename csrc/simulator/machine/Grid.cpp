#include "simulator/machine/Grid.h"

#include <ATen/Parallel.h>
#include <c10/util/env.h>

#include <chrono>
#include <sstream>
#include <thread>

namespace openreg::machine {
namespace {

using Outcome = Machine::Outcome;

constexpr size_t kMostResident = 8192; // More programs than any card holds at once.
constexpr int kFirstTurns = 16;
constexpr int64_t kWaitsBeforeGivingWay = 4096;
constexpr int64_t kLanesForAThread = int64_t{1} << 17U;

Coordinates coordinatesOf(int64_t index, const Coordinates& grid) {
  if (index < grid[0]) { // Spares three divisions.
    return {static_cast<int32_t>(index), 0, 0};
  }
  return {
      static_cast<int32_t>(index % grid[0]), static_cast<int32_t>(index / grid[0] % grid[1]),
      static_cast<int32_t>(index / grid[0] / grid[1])};
}

std::chrono::duration<double> timeout() {
  const std::string text = c10::utils::get_env("OPENREG_KERNEL_TIMEOUT").value_or("");
  std::istringstream words(text.empty() ? "30" : text);
  double seconds = 0;
  std::string unit;
  words >> seconds >> unit;
  TORCH_CHECK_VALUE(
      seconds > 0 && (unit.empty() || unit == "s"), "OPENREG_KERNEL_TIMEOUT='", text,
      "' is not valid. It accepts a number of seconds.");
  return std::chrono::duration<double>(seconds);
}

} // namespace

Programs::Programs(
    const Executable& executable,
    const Arguments& arguments,
    Inspector* inspector,
    int64_t begin,
    int64_t end)
    : executable_(executable),
      arguments_(arguments),
      inspector_(inspector),
      next_(begin),
      end_(end),
      mostResident_(arguments.residentPrograms > 0 ? arguments.residentPrograms : kMostResident) {
  if (!executable.synchronizes) { // No program can be waiting for a later one.
    mostResident_ = 1;
  }
}

Outcome Programs::resume(std::list<Machine>::iterator machine) {
  const Outcome outcome = machine->resume();
  // A long loop may read one address again and again, and end with no help.
  const bool isReleased = outcome != Outcome::Waiting && &*machine == stuck_;
  if (isReleased) {
    stuck_ = nullptr;
  }
  if (isReleased && machine->polledValue() != valueOfStuck_) {
    throw Fault(
        702, "the launch timed out and was terminated",
        c10::str(
            placeOfStuck_, ", waits for programs that cannot start. The card holds ",
            arguments_.residentPrograms, " of the launch's ", end_, " programs at once."));
  }
  if (outcome != Outcome::Waiting) {
    ++progress_;
  }
  if (outcome == Outcome::Finished) {
    idle_.splice(idle_.end(), resident_, machine);
  }
  return outcome;
}

Outcome Programs::startNext(Watchdog& watchdog) {
  if (idle_.empty()) {
    idle_.emplace_back(executable_, arguments_, inspector_);
  }
  resident_.splice(resident_.begin(), idle_, idle_.begin());
  resident_.front().start(coordinatesOf(next_++, arguments_.grid));
  // Each program that is left unfinished keeps its registers, so one that is working goes on.
  Outcome outcome = resume(resident_.begin());
  for (int turns = 1; outcome == Outcome::Paused && turns < kFirstTurns; ++turns) {
    watchdog.check();
    outcome = resume(resident_.begin());
  }
  return outcome;
}

bool Programs::canStartMore() const {
  return next_ < end_ && resident_.size() < mostResident_;
}

void Programs::resumeAll(Watchdog& watchdog) {
  for (auto each = resident_.begin(); each != resident_.end();) {
    watchdog.check();
    resume(each++);
  }
}

bool Programs::run(Watchdog& watchdog) {
  int64_t waits = 0; // Turns since the last progress.
  while (next_ < end_ || !resident_.empty()) {
    watchdog.check();
    // The others are resumed only once a program has finished, or no more can start. So a barrier
    // takes a few turns of each program, and not one for each that arrives.
    if (canStartMore() && startNext(watchdog) != Outcome::Finished) {
      continue;
    }
    const int64_t before = progress_;
    resumeAll(watchdog);
    if (progress_ != before || canStartMore() || resident_.empty()) {
      waits = 0;
    } else if (waits < kWaitsBeforeGivingWay) {
      waits += static_cast<int64_t>(resident_.size());
    } else if (next_ < end_ && mostResident_ < kMostResident) {
      mostResident_ = kMostResident;
      stuck_ = &resident_.back();
      valueOfStuck_ = stuck_->polledValue();
      placeOfStuck_ = stuck_->describePlace();
    } else {
      stuck_ = nullptr; // It waits for something else.
      return false;
    }
  }
  return true;
}

void Programs::finish(Watchdog& watchdog) {
  using Clock = std::chrono::steady_clock;
  const auto limit = timeout();
  Clock::time_point lastProgress = Clock::now();
  for (int64_t before = progress_; !run(watchdog); before = progress_) {
    if (progress_ != before) {
      lastProgress = Clock::now();
    } else if (Clock::now() - lastProgress > limit) {
      throw Fault(
          702, "the launch timed out and was terminated",
          c10::str(
              resident_.back().describePlace(), ", waits for something that no program does. ",
              "OPENREG_KERNEL_TIMEOUT allows it ", limit.count(), " seconds."));
    }
    std::this_thread::yield();
  }
}

void Programs::stopInspecting() {
  inspector_ = nullptr;
  idle_.clear();
  for (Machine& machine : resident_) {
    machine.stopInspecting();
  }
}

void runInParallel(const Executable& executable, const Arguments& arguments, Watchdog& watchdog) {
  at::parallel_for(
      0, countPrograms(arguments.grid), kLanesForAThread / (executable.cost + 1),
      [&](int64_t begin, int64_t end) {
        Programs(executable, arguments, nullptr, begin, end).run(watchdog);
      });
}

int64_t countPrograms(const Coordinates& grid) {
  return int64_t{grid[0]} * grid[1] * grid[2];
}

} // namespace openreg::machine
