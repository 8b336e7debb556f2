/// Sparse tensors in a dry run, where how many elements they hold depends on unknown indices.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace openreg::fit {

bool isSparse(const at::TensorBase& tensor);

/// Its indices and values, or nothing if it is not sparse.
c10::SmallVector<at::Tensor, 3> sparseParts(const at::TensorBase& tensor);

/// How a call that takes or makes a sparse tensor can do without values.
enum class SparseCall : std::uint8_t {
  None, ///< It is not such a call.
  Metadata, ///< It builds a tensor around its parts, or hands them out, and reads no element.
  Validation, ///< It only checks the indices.
  DenseResult, ///< Its result is that of the same call on dense tensors.
  BoundedResult, ///< `allocateAtBound` knows the most that its result could hold.
  SparseProduct, ///< Nothing bounds its result but the dense size.
  Other, ///< It has to be computed.
};

SparseCall classifySparse(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments);

/// The result of a `BoundedResult` call, on the current device, with blank indices and values.
at::Tensor allocateAtBound(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments);

/// Whether the sparse tensors among the `results` of an `Other` call would have been as large with
/// any indices. That is taken to hold if they have as many elements as its one sparse argument.
bool keepsPattern(c10::ArrayRef<c10::IValue> arguments, c10::ArrayRef<c10::IValue> results);

} // namespace openreg::fit
