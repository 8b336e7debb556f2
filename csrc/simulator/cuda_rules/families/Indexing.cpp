#include "simulator/cuda_rules/families/Indexing.h"

#include <ATen/ExpandUtils.h>
#include <ATen/ceil_div.h>
#include <c10/util/accumulate.h>

#include <bit>

#include "simulator/cards/Card.h"
#include "simulator/cuda_rules/families/Sorting.h"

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

/// The runs of equal indices. Each is cut into parts of ten rows, for one thread each.
struct Segments {
  Segments(const Tensor& indices, const Tensor& table)
      : indices(indices),
        count(std::min(indices.numel(), table.size(0))),
        parts((indices.numel() / 10) + count) {}

  /// The sorted indices, their first places, and where each run and each part starts.
  Temporaries lists() const {
    const size_t perIndex = indices.nbytes();
    const size_t perSegment = count * indices.itemsize();
    return listOf(
        perIndex, perIndex, perIndex, kFewBytes, perSegment, perSegment, kFewBytes,
        parts * indices.itemsize());
  }

  const Tensor& indices;
  int64_t count;
  int64_t parts;
};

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

Temporaries sortedPositions(int64_t count, int64_t places) {
  // The positions, the same sorted, their numbers and those sorted.
  const size_t listSize = count * sizeof(int64_t);
  const auto bits = static_cast<int>(std::bit_width<uint64_t>(std::max<int64_t>(places - 1, 1)));
  const size_t state = radixSortState(count, sizeof(int64_t), sizeof(int64_t), bits);
  return listOf(listSize, listSize, listSize, listSize, state);
}

Temporaries sortedAssignment(const Tensor& target, const Tensors& indices, const Tensor& values) {
  const Selection selection = select(target, indices);
  const int64_t count = countPositions(selection, values);
  const bool isExpanded = values.numel() != count * selection.sliceSize || !values.is_contiguous();
  return listOf(
      contiguousCopy(target), onlyIf(!selection.areAdjacent, target.nbytes()),
      onlyIf(isExpanded, count * selection.sliceSize * values.itemsize()),
      sortedPositions(count, target.numel() / std::max<int64_t>(selection.sliceSize, 1)));
}

Temporaries sortedIndices(const Tensor& indices, const Tensor& table) {
  const size_t state = radixSortState(
      indices.numel(), indices.itemsize(), indices.itemsize(),
      std::bit_width<uint64_t>(table.size(0)));
  const size_t listSize = indices.nbytes();
  return listOf(listSize, listSize, listSize, state - std::min(state, table.nbytes()));
}

Temporaries segmentedSum(const Tensor& indices, const Tensor& table) {
  const Segments segments(indices, table);
  const bool areFew = segments.count * 4 < segments.parts &&
      segments.count < 4 * cards::cardOrDefault().multiProcessorCount;
  if (!areFew) {
    return segmentedSumOfBags(indices, table);
  }
  // The threads add to the table's rows with atomics, in float32.
  return listOf(
      segments.lists(), segments.parts * indices.itemsize(),
      onlyIf(sumSize(table) != table.itemsize(), table.numel() * sumSize(table)));
}

Temporaries segmentedSumOfBags(const Tensor& indices, const Tensor& table) {
  const Segments segments(indices, table);
  return listOf(segments.lists(), segments.parts * table.size(1) * sumSize(table));
}

Temporaries chunkedConcatenation(const Tensors& tensors, int64_t dim, int64_t chunks) {
  if (std::ranges::all_of(tensors, [](const Tensor& each) { return each.is_contiguous(); })) {
    return listOf(kFewBytes);
  }
  Temporaries padded;
  for (const Tensor& tensor : tensors) {
    if (const int64_t length = tensor.size(dim); length % chunks != 0) {
      padded.emplace_back(tensor.nbytes() / length * at::round_up(length, chunks));
    }
  }
  return padded;
}

Temporaries sparseProduct(const Tensor& left, const Tensor& right, const Tensor& product) {
  if (product.layout() == at::kStrided || left.dim() == 0 || right.dim() == 0) {
    return {};
  }
  const size_t listSize = product._nnz() * sizeof(int64_t);
  const size_t valuesSize = (product.is_sparse() ? product._values() : product.values()).nbytes();
  if (left.layout() != right.layout()) { // The dense factor's values are gathered.
    return product.is_sparse() ? listOf(valuesSize) : listOf(product.numel(), 6 * listSize);
  }
  // Compressed factors are converted to coordinates, and the product is converted back.
  return listOf(listSize, listSize, 2 * listSize, onlyIf(!product.is_sparse(), 5 * listSize));
}

} // namespace openreg::rules
