// Loads and stores, a run at a time.
#include <algorithm>
#include <cstring>

#include "simulator/triton/Lanes.h"

namespace openreg::triton {
namespace {

/// Calls `move(elements, first, count)` for each run, with the types of an element and of a lane.
template <typename Move>
void moveRuns(std::span<const Run> runs, int64_t size, const Move& move) {
  const auto moveAll = [&]<typename Element, typename Lane>(Element, Lane lane) {
    for (const Run& run : runs) {
      move(reinterpret_cast<Element*>(run.data), lane, run);
    }
  };
  switch (size) {
    case sizeof(uint8_t):
      return moveAll(uint8_t{}, uint32_t{});
    case sizeof(uint16_t):
      return moveAll(uint16_t{}, uint32_t{});
    case sizeof(uint32_t):
      return moveAll(uint32_t{}, uint32_t{});
    default:
      return moveAll(uint64_t{}, uint64_t{});
  }
}

template <typename From, typename To>
void copyRun(const From* from, int32_t count, To* to) {
  if (count == 1) { // Every run of a transposed block.
    *to = static_cast<To>(*from);
  } else {
    std::copy_n(from, count, to);
  }
}

} // namespace

template <>
int64_t findRuns<native::kIsa>(
    std::span<const int64_t> pointers, const int32_t* mask, int64_t size, Run* runs) {
  constexpr int32_t kGroup = 16;
  std::array<uint64_t, kGroup> steps{};
  for (int32_t i = 0; i < kGroup; ++i) {
    steps[i] = i * size;
  }
  const auto* const addresses = reinterpret_cast<const uint64_t*>(pointers.data());
  const auto count = static_cast<int32_t>(pointers.size());
  int64_t found = 0;
  int32_t end = -1; // Of the last run.
  const auto add = [&](int32_t lane, int32_t length) {
    if (lane == end && addresses[lane] == addresses[lane - 1] + size) {
      runs[found - 1].count += length;
    } else {
      runs[found++] = {lane, length, nullptr};
    }
    end = lane + length;
  };
  for (int32_t first = 0; first < count; first += kGroup) {
    if (first + kGroup <= count) {
      uint64_t strays = 0;
      int32_t all = -1;
#pragma omp simd reduction(| : strays) reduction(& : all)
      for (int32_t i = 0; i < kGroup; ++i) {
        strays |= addresses[first + i] ^ (addresses[first] + steps[i]);
        all &= mask[first + i];
      }
      if (strays == 0 && all != 0) {
        add(first, kGroup);
        continue;
      }
    }
    for (int32_t lane = first; lane < std::min(first + kGroup, count); ++lane) {
      if (mask[lane] != 0) {
        add(lane, 1);
      }
    }
  }
  return found;
}

template <>
void loadRuns<native::kIsa>(std::span<const Run> runs, int64_t size, void* lanes) {
  moveRuns(runs, size, [&]<typename Lane>(const auto* elements, Lane, const Run& run) {
    copyRun(elements, run.count, static_cast<Lane*>(lanes) + run.lane);
  });
}

template <>
void storeRuns<native::kIsa>(std::span<const Run> runs, int64_t size, const void* lanes) {
  moveRuns(runs, size, [&]<typename Lane>(auto* elements, Lane, const Run& run) {
    copyRun(static_cast<const Lane*>(lanes) + run.lane, run.count, elements);
  });
}

} // namespace openreg::triton
