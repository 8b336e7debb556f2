/// For the rules of indexing, scattering and embeddings.
#pragma once

#include "simulator/cuda_rules/Temporaries.h"

namespace openreg::rules {

/// The kernels take 64-bit positions with equal strides. A mask is turned into positions.
/// `selected` has the elements that were picked.
Temporaries positionsFor(const Tensor& indexed, const Tensors& indices, const Tensor& selected);

/// An assignment that accumulates, or that has to be deterministic, sorts its positions.
Temporaries sortedAssignment(const Tensor& target, const Tensors& indices, const Tensor& values);

/// The same, for `count` positions among so many `places`.
Temporaries sortedPositions(int64_t count, int64_t places);

/// What the gradient of an embedding takes to sort its indices, beyond the bytes of `table`, which
/// CUDA has not allocated by then.
Temporaries sortedIndices(const Tensor& indices, const Tensor& table);

/// What it takes to add up the rows of equal indices, once sorted.
Temporaries segmentedSum(const Tensor& indices, const Tensor& table);

/// The same for an embedding of bags, which never adds with atomics.
Temporaries segmentedSumOfBags(const Tensor& indices, const Tensor& table);

/// Contiguous tensors take a list of their addresses. Others are padded to whole chunks first.
Temporaries chunkedConcatenation(const Tensors& tensors, int64_t dim, int64_t chunks);

/// An elementwise product of which a factor is sparse.
Temporaries sparseProduct(const Tensor& left, const Tensor& right, const Tensor& product);

} // namespace openreg::rules
