#include "simulator/cuda_rules/families/Sorting.h"

#include <ATen/ceil_div.h>

#include "simulator/cards/Card.h"

namespace openreg::rules {
namespace {

constexpr int64_t kLongestInOneBlock = 4096;
constexpr size_t kPosition = sizeof(int64_t);

/// The elements that one block of cub's radix sort takes. cub tunes that for each generation.
int64_t tileOf(const Card& card, size_t keySize, size_t valueSize) {
  struct Tiles {
    size_t keySize;
    size_t valueSize;
    int64_t beforeAmpere;
    int64_t ampere;
    int64_t sinceHopper;
  };
  constexpr std::array<Tiles, 9> kTiles{{
      {1, 0, 5888, 8064, 9728},
      {2, 0, 5888, 8064, 9728},
      {4, 0, 5888, 8064, 6912},
      {8, 0, 2816, 3840, 5760},
      {4, 4, 11776, 6528, 6528},
      {1, 8, 2816, 3072, 3456},
      {2, 8, 2816, 3072, 5632},
      {4, 8, 2816, 3072, 5376},
      {8, 8, 2816, 3840, 4608},
  }};
  const auto* const found = std::ranges::find_if(kTiles, [&](const Tiles& row) {
    return row.keySize == keySize && row.valueSize == valueSize;
  });
  const Tiles& tiles = found != kTiles.end() ? *found : kTiles.back();
  if (card.has(Feature::OneSweepSort)) {
    return tiles.sinceHopper;
  }
  return card.has(Feature::Tf32) ? tiles.ampere : tiles.beforeAmpere;
}

} // namespace

size_t radixSortState(
    int64_t count, size_t keySize, size_t valueSize, std::optional<int64_t> bits) {
  const int64_t mostInOneBlock = std::max(keySize, valueSize) > 4 ? 2304 : 4864;
  if (count <= mostInOneBlock) {
    return 1;
  }
  const Card& card = cards::cardOrDefault();
  if (keySize <= 2 && !card.has(Feature::OneSweepSort)) { // Each resident thread has counters.
    const size_t threads = card.multiProcessorCount * card.maxThreadsPerMultiProcessor;
    return (count * (keySize + valueSize)) + (threads * keySize * 10) + 45'500;
  }
  // A pass sorts by eight bits, a portion at a time. Each tile of a portion counts every digit.
  constexpr int64_t kDigits = 256;
  constexpr int64_t kPortion = int64_t{1} << 28;
  const int64_t passes = bits ? at::ceil_div<int64_t>(*bits, 8) : static_cast<int64_t>(keySize);
  const int64_t tiles = at::ceil_div(std::min(count, kPortion), tileOf(card, keySize, valueSize));
  const size_t counters = (tiles * kDigits * sizeof(int32_t)) +
      (at::ceil_div(count, kPortion) * passes * kDigits * sizeof(int64_t));
  constexpr size_t kAlignment = 256;
  const size_t copy =
      at::round_up(count * keySize, kAlignment) + at::round_up(count * valueSize, kAlignment);
  return onlyIf(passes > 1, copy) + counters + (2 * kAlignment) - 1;
}

Temporaries sorting(const Tensor& values, int64_t dim) {
  const int64_t length = lengthOf(values, dim);
  if (length <= kLongestInOneBlock) {
    return listOf(onlyIf(length > 1, length * kPosition));
  }
  const size_t pairSize = values.itemsize() + kPosition;
  const int64_t count = values.numel();
  // Lines that are not contiguous are copied, sorted into new tensors, and copied back.
  const bool isCopied = values.stride(dim) != 1 || !values.is_non_overlapping_and_dense();
  const Temporaries copies =
      isCopied ? listOf(values.nbytes(), values.nbytes(), count * kPosition) : Temporaries();
  if (count == length || length >= 1'000'000) { // They go one by one.
    return listOf(copies, length * kPosition, radixSortState(length, values.itemsize(), kPosition));
  }
  if (count / length >= 128) { // Each gets a block.
    return listOf(copies, count * kPosition, count * pairSize);
  }
  // All are sorted as one, and then by the number of their line.
  return listOf(
      copies, count * kPosition, count * kPosition, values.nbytes(),
      radixSortState(count, values.itemsize(), kPosition));
}

Temporaries sortedCopy(const Tensor& values) {
  const int64_t count = values.numel();
  const bool isLong = count > kLongestInOneBlock;
  return listOf(
      contiguousCopy(values), values.nbytes(), count * kPosition, count * kPosition,
      onlyIf(isLong, radixSortState(count, values.itemsize(), kPosition)));
}

Temporaries selection(const Tensor& values, int64_t dim) {
  const int64_t length = lengthOf(values, dim);
  const int64_t lines = values.numel() / length;
  // For at most so many lines, the length from which they are shared among blocks.
  constexpr std::array<std::pair<int64_t, int64_t>, 6> kShared{
      {{20, 20000}, {40, 10000}, {80, 8000}, {199, 5000}, {799, 3000}, {4000, 800}}};
  const auto* const limit =
      std::ranges::find_if(kShared, [&](auto row) { return lines <= row.first; });
  if (length < (limit != kShared.end() ? limit->second : 400)) {
    return listOf(contiguousCopy(values));
  }
  constexpr int64_t kThreads = 256;
  constexpr int64_t kDigits = 256;
  const int64_t resident = cards::cardOrDefault().multiProcessorCount * 6 * kThreads;
  const int64_t perThread = std::clamp<int64_t>(at::ceil_div(values.numel(), resident), 4, 64);
  const int64_t blocks = lines * at::ceil_div(length, perThread * kThreads);
  return listOf(
      contiguousCopy(values), lines * sizeof(int32_t), lines * 8, lines * 8,
      blocks * kDigits * sizeof(int16_t), lines * kDigits * sizeof(int32_t),
      blocks * sizeof(int32_t), blocks * sizeof(int32_t), kWideScanState);
}

Temporaries sortingOfSelected(const Tensor& selected, int64_t dim) {
  if (lengthOf(selected, dim) <= kLongestInOneBlock) {
    return {};
  }
  return listOf(bytesAs(selected, Long), selected.nbytes(), sorting(selected, dim));
}

Temporaries deduplication(const Tensor& values, bool needsPositions) {
  const size_t positions = onlyIf(needsPositions, bytesAs(values, Long));
  return listOf(
      contiguousCopy(values), values.nbytes(), positions, positions,
      radixSortState(values.numel(), values.itemsize(), onlyIf(needsPositions, kPosition)));
}

} // namespace openreg::rules
