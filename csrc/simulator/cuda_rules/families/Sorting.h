/// For the rules of operators that sort or select.
#pragma once

#include "simulator/cuda_rules/Temporaries.h"

namespace openreg::rules {

/// What cub's radix sort takes: a second copy of the keys and values, and the state of its blocks.
/// `valueSize` is zero for keys alone. It may be told that only so many `bits` of a key differ.
size_t radixSortState(
    int64_t count, size_t keySize, size_t valueSize, std::optional<int64_t> bits = std::nullopt);

/// What sorting each line of `values` takes, besides the sorted values and their positions.
Temporaries sorting(const Tensor& values, int64_t dim);

/// A median sorts a flat copy of everything.
Temporaries sortedCopy(const Tensor& values);

/// `topk` counts digits with many blocks if the lines are long.
Temporaries selection(const Tensor& values, int64_t dim);

/// It then sorts what it has found, in place if the lines are short.
Temporaries sortingOfSelected(const Tensor& selected, int64_t dim);

/// What `unique` takes, at the moment when it has sorted its input.
Temporaries deduplication(const Tensor& values, bool needsPositions);

/// The size of the keys by which `randperm` sorts, which are wide enough to be mostly distinct.
inline size_t randomKeySize(int64_t count) {
  return count <= 30083 ? 4 : 8;
}

} // namespace openreg::rules
