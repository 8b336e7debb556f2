/// What `temporaries` in the tables may use. Each gives a number of bytes, or a `Temporary`.
/// See Note [Temporaries].
#pragma once

#include "aten/rules/Vocabulary.h"
#include "simulator/cuda_rules/Workspaces.h"

namespace openreg::rules {

inline Temporary cublasWorkspace() {
  return Temporary(0, Temporary::Kind::Cublas);
}

/// Zero for a tensor that was not given.
inline size_t bytesOf(const Tensor& tensor) {
  return tensor.defined() ? tensor.nbytes() : 0;
}

/// Of as many elements in another dtype.
inline size_t bytesAs(const Tensor& tensor, c10::ScalarType dtype) {
  return tensor.defined() ? tensor.numel() * c10::elementSize(dtype) : 0;
}

/// What `tensor.contiguous()` allocates.
inline size_t contiguousCopy(
    const Tensor& tensor, at::MemoryFormat format = at::MemoryFormat::Contiguous) {
  return tensor.defined() && !tensor.is_contiguous(format) ? tensor.nbytes() : 0;
}

/// cuBLAS takes a matrix by row or by column, and any other is copied.
size_t matrixCopy(const Tensor& matrix);

/// The buffer in which the blocks of a reduction meet.
size_t reductionBuffer(const Tensor& input, const Tensor& output);

/// How many elements a radix sort takes at once. Zero if a line fits a block's shared memory.
size_t radixSortLength(const Tensor& input, int64_t dim);

/// The memory format in which cuDNN takes a convolution's tensors.
at::MemoryFormat convolutionFormat(const Tensor& input, const Tensor& weight);

/// An estimate. `output` has the shape of the forward pass's result.
Temporary cudnnWorkspace(
    const Tensor& input, const Tensor& weight, const Tensor& output, int64_t groups);

} // namespace openreg::rules
