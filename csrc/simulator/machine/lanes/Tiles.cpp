// Loads and stores, a tile at a time.
#include <algorithm>

#include "simulator/machine/Lanes.h"
#include "simulator/machine/lanes/Copying.h"

namespace openreg::machine {
namespace {

/// Calls `move(Element(), Lane())`. An element of one or two bytes is the low part of a lane.
template <typename Move>
void withTypesOfSize(int64_t size, const Move& move) {
  switch (size) {
    case sizeof(uint8_t):
      return move(uint8_t{}, uint32_t{});
    case sizeof(uint16_t):
      return move(uint16_t{}, uint32_t{});
    case sizeof(uint32_t):
      return move(uint32_t{}, uint32_t{});
    default:
      return move(uint64_t{}, uint64_t{});
  }
}

template <typename From, typename To>
void copyRows(
    const From* from, int64_t fromStride, To* to, int64_t toStride, int64_t rows, int64_t count) {
  if (count == 1 && fromStride == 0 && toStride == 1) { // As when a row of threads shares a load.
    std::fill_n(to, rows, static_cast<To>(*from));
    return;
  }
  if (count == 1) {
    for (int64_t row = 0; row < rows; ++row) {
      to[row * toStride] = static_cast<To>(from[row * fromStride]);
    }
    return;
  }
  for (int64_t row = 0; row < rows; ++row) {
    copyRun(from + (row * fromStride), count, to + (row * toStride));
  }
}

/// How many lanes from `first` on are not masked, and have pointers `step` apart.
int32_t countEvenlySpaced(
    std::span<const uint64_t> pointers, const int32_t* mask, int32_t first, uint64_t step) {
  constexpr int32_t kGroup = 16;
  const auto lanes = static_cast<int32_t>(pointers.size());
  const auto follows = [&](int32_t lane) {
    return pointers[lane] - pointers[lane - 1] == step && (mask == nullptr || mask[lane] != 0);
  };
  int32_t end = first + 1;
  // Scattered pointers fail the first test, and never pay for a group.
  while (end + kGroup <= lanes && follows(end) && follows(end + kGroup - 1)) {
    uint64_t strays = 0;
#pragma omp simd reduction(| : strays)
    for (int32_t i = end; i < end + kGroup; ++i) {
      strays |= (pointers[i] - pointers[i - 1]) ^ step;
    }
    if (strays != 0 ||
        (mask != nullptr && hasLaneThatIs<native::kIsa>(false, mask + end, kGroup))) {
      break;
    }
    end += kGroup;
  }
  while (end < lanes && follows(end)) {
    ++end;
  }
  return end - first;
}

/// A tile of the lanes from `first` on that are not masked, for as long as they and their pointers
/// are evenly spaced, as with `thread % 4 == 0`. Every lane that it skips is masked.
Tile spacedLanes(std::span<const uint64_t> pointers, const int32_t* mask, int32_t first) {
  const auto lanes = static_cast<int32_t>(pointers.size());
  const auto after = [&](int32_t lane) {
    do {
      ++lane;
    } while (lane < lanes && mask[lane] == 0);
    return lane;
  };
  Tile tile{{static_cast<int64_t>(pointers[first]), nullptr, 1, first, 1}};
  for (int32_t last = first, next = after(last); next < lanes; last = next, next = after(next)) {
    const auto bytes = static_cast<int64_t>(pointers[next] - pointers[last]);
    const bool isEven =
        tile.runs == 1 || (next - last == tile.lanesApart && bytes == tile.bytesApart);
    // The next may be the start of a run.
    const bool hasNeighbour = next + 1 < lanes && mask[next + 1] != 0;
    if (!isEven || hasNeighbour || bytes < -kLongestStep || bytes > kLongestStep) {
      break;
    }
    tile = {tile.first, tile.runs + 1, next - last, bytes};
  }
  return tile;
}

} // namespace

template <>
void findTiles<native::kIsa>(
    std::span<const int64_t> pointers,
    const int32_t* mask,
    int64_t size,
    std::vector<Tile>& tiles) {
  const std::span bits(reinterpret_cast<const uint64_t*>(pointers.data()), pointers.size());
  const auto lanes = static_cast<int32_t>(pointers.size());
  for (int32_t lane = 0; lane < lanes;) {
    if (mask != nullptr && mask[lane] == 0) {
      ++lane;
      continue;
    }
    if (mask != nullptr && lane + 1 < lanes && mask[lane + 1] == 0) {
      tiles.push_back(spacedLanes(bits, mask, lane));
      lane = tiles.back().run(tiles.back().runs - 1).lane + 1;
      continue;
    }
    auto step = static_cast<int64_t>(lane + 1 < lanes ? bits[lane + 1] - bits[lane] : 0);
    step = step < -kLongestStep || step > kLongestStep ? size : step;
    int32_t count = countEvenlySpaced(bits, mask, lane, step);
    if (step == size) {
      tiles.push_back({{pointers[lane], nullptr, count, lane, 1}});
    } else {
      // The second of two is more likely the start of a run.
      count = count == 2 ? 1 : count;
      tiles.push_back({{pointers[lane], nullptr, 1, lane, 1}, count, 1, count == 1 ? 0 : step});
    }
    lane += count;
  }
}

// A tile whose lanes do not follow its runs is a transposed block, and its runs are one lane apart.

template <>
void loadTiles<native::kIsa>(std::span<const Tile> tiles, int64_t size, char* lanes) {
  withTypesOfSize(size, [&]<typename Element, typename Lane>(Element, Lane) {
    for (const Tile& tile : tiles) {
      const auto* const from = reinterpret_cast<const Element*>(tile.first.data);
      Lane* const to = reinterpret_cast<Lane*>(lanes) + tile.first.lane;
      const int64_t stride = tile.bytesApart / static_cast<int64_t>(sizeof(Element));
      if (tile.first.laneStep == 1) {
        copyRows(from, stride, to, tile.lanesApart, tile.runs, tile.first.count);
      } else {
        transpose(from, stride, to, tile.first.laneStep, tile.runs, tile.first.count);
      }
    }
  });
}

template <>
void storeTiles<native::kIsa>(std::span<const Tile> tiles, int64_t size, const char* lanes) {
  withTypesOfSize(size, [&]<typename Element, typename Lane>(Element, Lane) {
    for (const Tile& tile : tiles) {
      const Lane* const from = reinterpret_cast<const Lane*>(lanes) + tile.first.lane;
      auto* const to = reinterpret_cast<Element*>(tile.first.data);
      const int64_t stride = tile.bytesApart / static_cast<int64_t>(sizeof(Element));
      if (tile.first.laneStep == 1) {
        copyRows(from, tile.lanesApart, to, stride, tile.runs, tile.first.count);
      } else {
        transpose(from, tile.first.laneStep, to, stride, tile.first.count, tile.runs);
      }
    }
  });
}

} // namespace openreg::machine
