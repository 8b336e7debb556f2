#include "simulator/triton/Grid.h"

#include <ATen/Parallel.h>
#include <c10/util/env.h>

#include <chrono>
#include <sstream>
#include <thread>

namespace openreg::triton {
namespace {

using Outcome = Machine::Outcome;

constexpr size_t kMostResident = 4096; // More programs than any card holds at once.
constexpr int64_t kWaitsBeforeGivingWay = 4096;
constexpr int64_t kLanesForAThread = int64_t{1} << 17U;

Coordinates coordinatesOf(int64_t index, const Coordinates& grid) {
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
    const Program& program,
    const Arguments& arguments,
    Inspector* inspector,
    int64_t begin,
    int64_t end)
    : program_(program), arguments_(arguments), inspector_(inspector), next_(begin), end_(end) {}

Outcome Programs::resume(std::list<Machine>::iterator machine) {
  const Outcome outcome = machine->resume();
  if (outcome != Outcome::Waiting) {
    ++progress_;
  }
  if (outcome == Outcome::Finished) {
    idle_.splice(idle_.end(), resident_, machine);
  }
  return outcome;
}

Outcome Programs::startNext() {
  if (idle_.empty()) {
    idle_.emplace_back(program_, arguments_, inspector_);
  }
  resident_.splice(resident_.begin(), idle_, idle_.begin());
  resident_.front().start(coordinatesOf(next_++, arguments_.grid));
  return resume(resident_.begin());
}

bool Programs::run(Watchdog& watchdog) {
  // Without atomics, no program can be waiting for a later one.
  const size_t mostResident = program_.isSerial ? kMostResident : 1;
  int64_t waits = 0; // Turns since the last progress.
  while (next_ < end_ || !resident_.empty()) {
    watchdog.check();
    // The others are resumed only once a program has finished, or no more can start. So a barrier
    // takes a few turns of each program, and not one for each that arrives.
    if (next_ < end_ && resident_.size() < mostResident && startNext() != Outcome::Finished) {
      continue;
    }
    const int64_t before = progress_;
    for (auto each = resident_.begin(); each != resident_.end();) {
      watchdog.check();
      resume(each++);
    }
    const bool canStartMore = next_ < end_ && resident_.size() < mostResident;
    if (progress_ != before || canStartMore) {
      waits = 0;
    } else if (waits >= kWaitsBeforeGivingWay) {
      return resident_.empty();
    } else {
      waits += static_cast<int64_t>(resident_.size());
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

void runInParallel(const Program& program, const Arguments& arguments, Watchdog& watchdog) {
  at::parallel_for(
      0, countPrograms(arguments.grid), kLanesForAThread / (program.cost + 1),
      [&](int64_t begin, int64_t end) {
        Programs(program, arguments, nullptr, begin, end).run(watchdog);
      });
}

int64_t countPrograms(const Coordinates& grid) {
  return int64_t{grid[0]} * grid[1] * grid[2];
}

} // namespace openreg::triton
