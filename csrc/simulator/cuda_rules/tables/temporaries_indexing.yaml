# What indexing and elementwise kernels allocate while they run. README.md explains the fields.

- ops: [index.Tensor, index.Tensor_out]
  temporaries: ["positionsFor(self, indices, result)"]
  why: &positions The kernel takes a list of 64-bit positions for each dimension.
- ops: [_index_put_impl_.default]
  temporaries: ["positionsFor(self, indices, values)"]
  when: "!accumulate && !isMaskedFill(indices, values, accumulate)"
  why: *positions
- ops: [_index_put_impl_.default]
  temporaries: ["sortedAssignment(self, indices, values)"]
  when: (accumulate || isDeterministic()) && !isMaskedFill(indices, values, accumulate)
  why: &sorts Sorting brings together the values that go to one place.
- ops: [index_add]
  temporaries: [bytesOf(source), "sortedPositions(index.numel(), lengthOf(self, dim))"]
  when: isDeterministic()
  why: *sorts
- ops: [index_copy]
  temporaries: ["sortedPositions(index.numel(), lengthOf(self, dim))"]
  when: isDeterministic()
  why: *sorts
- ops: [scatter.src, scatter.src_out, scatter_.src, scatter_add, scatter_reduce]
  temporaries: ["sortedPositions(index.numel(), self.numel())", "onlyIf(self.dim() > 1, kFewBytes)"]
  when: isDeterministic()
  why: *sorts
- ops: [scatter_reduce]
  temporaries: [bytesOf(src), bytesOf(self), self.numel()]
  when: reduce == "mean"
  why: &counts It scatters ones, to count.
- ops: [index_reduce]
  temporaries: [bytesOf(self), "std::max<size_t>(bytesOf(source), self.numel())"]
  when: reduce == "mean"
  why: *counts
- ops: [masked_select]
  temporaries: ["result.numel() * std::max(self.dim(), mask.dim()) * sizeof(int64_t)"]
  why: *positions
- ops: [masked_scatter_.default]
  temporaries:
    - bytesAs(self, Long)
    - onlyIf(mask.sizes() != self.sizes() || !mask.is_contiguous(), self.numel())
    - std::max(contiguousCopy(source), kWideScanState)
  why: A running count of the mask gives each element's place in the source.
- ops: [nonzero, nonzero_static]
  temporaries: [contiguousCopy(self), kFewBytes, kFewBytes]
  when: result.numel() > 0
  why: It counts in a contiguous tensor.

- ops: [embedding_dense_backward]
  temporaries:
    - contiguousCopy(indices)
    - contiguousCopy(grad_output)
    - segmentedSum(indices, result)
  when: indices.numel() > 3072 || scale_grad_by_freq
  why: *sorts
- ops: [embedding_dense_backward]
  temporaries: [contiguousCopy(indices), contiguousCopy(grad_output), 4 * bytesOf(indices)]
  when: indices.numel() > 3072 || scale_grad_by_freq
  why: Before that, a scan finds where each run of equal indices starts.
- ops: [embedding_dense_backward]
  temporaries:
    - contiguousCopy(indices)
    - contiguousCopy(grad_output)
    - sortedIndices(indices, result)
  when: indices.numel() > 3072 || scale_grad_by_freq
  why: And before that, they are sorted.
- {ops: [embedding_dense_backward], temporaries: [contiguousCopy(grad_output)], why: It reads rows.}
- ops: [_embedding_bag_backward, _embedding_bag_dense_backward]
  temporaries: [contiguousCopy(grad), "segmentedSumOfBags(indices, result)"]
  when: mode != 2 && !result.is_sparse()
  why: *sorts

- ops: [roll]
  temporaries:
    - "dims.size() > 1 ? (dims.size() - 1 > 1 ? 2 : 1) * bytesOf(self) : 0"
    - contiguousCopy(self)
  why: It rolls a contiguous tensor, along one dimension at a time.
- ops: [ldexp]
  temporaries: ["bytesAs(other, result.scalar_type())"]
  when: "!hasDtype(other, {Byte, Char, Short, Int, Long}) || !self.is_floating_point()"
  why: It multiplies by a power of two.
- ops: [where.self, where.self_out]
  temporaries: ["castCopy(self, result.scalar_type())", "castCopy(other, result.scalar_type())"]
  when: self.dtype() != other.dtype() && self.is_privateuseone() && other.is_privateuseone()
  why: Both branches are converted first.
- ops: [normal.Tensor_float]
  temporaries: [bytesOf(result)]
  why: It draws, and then adds the mean.
- ops: [normal.Tensor_Tensor, normal.float_Tensor]
  temporaries: [kFewBytes, kFewBytes]
  why: The smallest deviation is checked.
- ops: [bernoulli_.Tensor]
  temporaries: ["castCopy(p, hasDtype(self, {Double}) ? Double : Float)"]
  why: The probabilities are compared in float32.
- ops: [pow.Tensor_Scalar]
  temporaries: ["castCopy(self, result.scalar_type())"]
  why: It converts.
- ops: [_chunk_cat]
  temporaries: ["chunkedConcatenation(tensors, dim, num_chunks)"]
  why: Its own kernel takes only contiguous tensors.
