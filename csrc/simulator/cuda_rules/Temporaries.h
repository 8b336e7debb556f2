/// What `temporaries` in the tables may use, besides the headers in `families/`. Each function
/// gives a number of bytes, a `Temporary` or a list of them. See Note [Temporaries].
#pragma once

#include "aten/rules/Vocabulary.h"
#include "simulator/cuda_rules/Workspaces.h"

namespace openreg::rules {

/// One block of the allocator, for a status, a count or a short list of pointers.
constexpr size_t kFewBytes = 8;
/// What cub takes for a short scan, and for one that adds up 64-bit integers.
constexpr size_t kScanState = 1023;
constexpr size_t kWideScanState = 1279;

/// Zero for a tensor that was not given, as are the rest.
inline size_t bytesOf(const Tensor& tensor) {
  return tensor.defined() ? tensor.nbytes() : 0;
}

/// Of as many elements in another dtype.
inline size_t bytesAs(const Tensor& tensor, c10::ScalarType dtype) {
  return tensor.defined() ? tensor.numel() * c10::elementSize(dtype) : 0;
}

/// What `tensor.to(dtype)` allocates.
inline size_t castCopy(const Tensor& tensor, c10::ScalarType dtype) {
  return hasDtype(tensor, {dtype}) ? 0 : bytesAs(tensor, dtype);
}

/// What `tensor.contiguous()` allocates.
inline size_t contiguousCopy(
    const Tensor& tensor, at::MemoryFormat format = at::MemoryFormat::Contiguous) {
  return tensor.defined() && !tensor.is_contiguous(format) ? tensor.nbytes() : 0;
}

/// The size of the dtype in which a kernel adds up the tensor's elements.
inline size_t sumSize(const Tensor& tensor) {
  return hasDtype(tensor, {Half, BFloat16, ComplexHalf}) ? 2 * tensor.itemsize()
                                                         : tensor.itemsize();
}

inline size_t onlyIf(bool condition, size_t size) {
  return condition ? size : 0;
}

/// The size along `dim`, which is 1 for a tensor with no dimensions.
inline int64_t lengthOf(const Tensor& tensor, int64_t dim) {
  return tensor.dim() == 0 ? 1 : tensor.size(dim);
}

} // namespace openreg::rules
