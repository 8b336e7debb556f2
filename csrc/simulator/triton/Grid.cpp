#include "simulator/triton/Grid.h"

#include <ATen/Parallel.h>

#include <list>

#include "simulator/triton/Machine.h"

namespace openreg::triton {
namespace {

constexpr size_t kMostResident = 4096; // More programs than any card holds at once.
constexpr int64_t kMostStalls = int64_t{1} << 20U;
constexpr int64_t kLanesForAThread = int64_t{1} << 17U;

Coordinates coordinatesOf(int64_t index, const Coordinates& grid) {
  return {
      static_cast<int32_t>(index % grid[0]), static_cast<int32_t>(index / grid[0] % grid[1]),
      static_cast<int32_t>(index / grid[0] / grid[1])};
}

void runPrograms(
    const Program& program,
    const Arguments& arguments,
    Inspector* inspector,
    int64_t next,
    int64_t end) {
  std::list<Machine> resident;
  std::list<Machine> idle;
  int64_t stalls = 0; // Since anything changed.
  bool isStuck = false;
  while (next < end || !resident.empty()) {
    if (next < end && (resident.empty() || (isStuck && resident.size() < kMostResident))) {
      if (idle.empty()) {
        idle.emplace_back(program, arguments, inspector);
      }
      resident.splice(resident.end(), idle, idle.begin());
      resident.back().start(coordinatesOf(next++, arguments.grid));
      stalls = 0;
    }
    isStuck = true;
    for (auto each = resident.begin(); each != resident.end();) {
      const Machine::Outcome outcome = each->resume();
      isStuck &= outcome == Machine::Outcome::Stalled;
      stalls = outcome == Machine::Outcome::Stalled ? stalls + 1 : 0;
      const auto last = each++;
      if (outcome == Machine::Outcome::Finished) {
        idle.splice(idle.end(), resident, last);
      }
    }
    if (stalls > kMostStalls) {
      throw Fault(
          702, "the launch timed out and was terminated",
          resident.front().describePlace() + ", waits for something that no program does.");
    }
  }
}

} // namespace

void runGrid(const Program& program, const Arguments& arguments, Inspector* inspector) {
  const int64_t count = int64_t{arguments.grid[0]} * arguments.grid[1] * arguments.grid[2];
  if (program.isSerial || inspector != nullptr) {
    runPrograms(program, arguments, inspector, 0, count);
    return;
  }
  at::parallel_for(
      0, count, kLanesForAThread / (program.cost + 1),
      [&](int64_t begin, int64_t end) { runPrograms(program, arguments, nullptr, begin, end); });
}

} // namespace openreg::triton
