#include "simulator/cuda_rules/families/Indexing.h"

#include <ATen/ExpandUtils.h>
#include <c10/util/accumulate.h>

namespace openreg::rules {
namespace {

/// What a list of indices selects.
struct Selection {
  c10::DimVector shape; ///< Of the indices, broadcast together. A mask counts as all true.
  int64_t sliceSize = 1; ///< The elements that each position picks.
  int64_t count = 0; ///< Of dimensions that are indexed.
  bool hasMask = false;
  bool areAdjacent = true;
};

Selection select(const Tensor& indexed, const Tensors& indices) {
  Selection selection;
  int64_t dim = 0;
  bool hasGap = false;
  for (const Tensor& index : indices) {
    if (!index.defined()) {
      hasGap = selection.count > 0;
      selection.sliceSize *= indexed.size(dim++);
      continue;
    }
    const int64_t covered = isMask(index) ? index.dim() : 1;
    if (isMask(index)) {
      selection.hasMask = true;
    } else {
      selection.shape = at::infer_size_dimvector(selection.shape, index.sizes());
    }
    selection.areAdjacent &= !hasGap;
    selection.count += covered;
    dim += covered;
  }
  selection.sliceSize *= c10::multiply_integers(indexed.sizes().slice(dim));
  return selection;
}

/// Only the elements that were picked, or assigned, tell how many a mask has.
int64_t countPositions(const Selection& selection, const Tensor& picked) {
  if (selection.hasMask) {
    return picked.numel() / std::max<int64_t>(selection.sliceSize, 1);
  }
  return c10::multiply_integers(selection.shape);
}

} // namespace

Temporaries positionsFor(const Tensor& indexed, const Tensors& indices, const Tensor& selected) {
  const Selection selection = select(indexed, indices);
  const size_t listSize = countPositions(selection, selected) * sizeof(int64_t);
  const auto isRepeated = [&](const Tensor& index) {
    return index.defined() && !isMask(index) && index.sizes() != c10::IntArrayRef(selection.shape);
  };
  const bool areCopied = selection.count > 1 && std::ranges::any_of(indices, isRepeated);
  Temporaries temporaries;
  for (const Tensor& index : indices) {
    if (isMask(index)) {
      temporaries.emplace_back(listSize * index.dim());
    } else if (index.defined()) {
      temporaries.emplace_back(index.is_cpu() ? bytesAs(index, Long) : castCopy(index, Long));
      temporaries.emplace_back(
          onlyIf(areCopied && (isRepeated(index) || !index.is_contiguous()), listSize));
    }
  }
  return temporaries;
}

Temporaries sortedPositions(int64_t count) {
  // The positions, the same sorted, their numbers and those sorted.
  const size_t listSize = count * sizeof(int64_t);
  return listOf(listSize, listSize, listSize, listSize, count <= 4864 ? 1 : 4096 + count / 4);
}

Temporaries sortedAssignment(const Tensor& target, const Tensors& indices, const Tensor& values) {
  const Selection selection = select(target, indices);
  const int64_t count = countPositions(selection, values);
  const bool isExpanded = values.numel() != count * selection.sliceSize || !values.is_contiguous();
  return listOf(
      contiguousCopy(target), onlyIf(!selection.areAdjacent, target.nbytes()),
      onlyIf(isExpanded, count * selection.sliceSize * values.itemsize()), sortedPositions(count));
}

Temporaries segmentedSum(const Tensor& indices, const Tensor& table) {
  constexpr int64_t kRowsPerThread = 10;
  const size_t listSize = indices.nbytes();
  const int64_t segments = std::min(indices.numel(), table.size(0));
  const int64_t parts = indices.numel() / kRowsPerThread + segments;
  const size_t perSegment = segments * indices.itemsize();
  // With few segments, the threads add to the table's rows with atomics.
  const int64_t sums = segments * 4 < parts ? segments : parts;
  return listOf(
      listSize, listSize, listSize, kFewBytes, perSegment, perSegment, kFewBytes,
      parts * indices.itemsize(), sums * table.size(1) * sumSize(table));
}

} // namespace openreg::rules
