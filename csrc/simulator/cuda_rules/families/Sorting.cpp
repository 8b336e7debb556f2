#include "simulator/cuda_rules/families/Sorting.h"

#include <ATen/ceil_div.h>

#include "simulator/cards/Card.h"

namespace openreg::rules {
namespace {

constexpr int64_t kLongestInOneBlock = 4096;
constexpr size_t kPosition = sizeof(int64_t);

} // namespace

size_t radixSortState(int64_t count, size_t pairSize) {
  constexpr int64_t kOneTile = 4864;
  if (count <= kOneTile) {
    return 1;
  }
  const Card& card = cards::cardOrDefault();
  const size_t keySize = pairSize > kPosition ? pairSize - kPosition : pairSize;
  if (keySize <= 2 && !card.has(Feature::OneSweepSort)) { // Each resident thread has counters.
    const size_t threads = card.multiProcessorCount * card.maxThreadsPerMultiProcessor;
    return (count * pairSize) + (threads * keySize * 10) + 45'500;
  }
  // Keys of one byte take one pass, which needs no second copy.
  return onlyIf(keySize > 1, count * pairSize) + (count / 3) + 9000;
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
    return listOf(copies, length * kPosition, radixSortState(length, pairSize));
  }
  if (count / length >= 128) { // Each gets a block.
    return listOf(copies, count * kPosition, count * pairSize);
  }
  // All are sorted as one, and then by the number of their line.
  return listOf(
      copies, count * kPosition, count * kPosition, values.nbytes(),
      radixSortState(count, pairSize));
}

Temporaries sortedCopy(const Tensor& values) {
  const int64_t count = values.numel();
  const bool isLong = count > kLongestInOneBlock;
  return listOf(
      contiguousCopy(values), values.nbytes(), count * kPosition, count * kPosition,
      onlyIf(isLong, radixSortState(count, values.itemsize() + kPosition)));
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
  const size_t pairSize = values.itemsize() + onlyIf(needsPositions, kPosition);
  return listOf(
      contiguousCopy(values), values.nbytes(), positions, positions,
      radixSortState(values.numel(), pairSize));
}

} // namespace openreg::rules
