# Kernels that return or keep other tensors than the CPU's. README.md explains the fields.

- ops: [_chunk_cat, _fused_rms_norm]
  kernel: fused
  why: CUDA has one kernel, where the CPU calls other operators.
- {ops: [log_sigmoid_forward.default], kernel: logSigmoid, why: &buffer Only the CPU has a buffer.}
- {ops: [log_sigmoid_backward.default], kernel: logSigmoidBackward, why: *buffer}
- ops: [_batch_norm_with_update.default, _native_batch_norm_legit.default,
        _native_batch_norm_legit.no_stats, native_batch_norm.default]
  kernel: batchNorm
  why: CUDA's statistics are at least float32, and it saves them in evaluation too.
- ops: [_embedding_bag.default, _embedding_bag_forward_only.default]
  kernel: embeddingBag
  why: The CPU's faster kernel for sums keeps less.
- {ops: [col2im.default], kernel: fold, why: The CPU's result is no larger than it has to be.}
- {ops: [reciprocal], kernel: convertWhileReading, why: The native kernel converts integers first.}
- ops: [linalg_vector_norm.default, sum.dim_IntList]
  kernel: stepOfRenorm
  why: The derivative of renorm asks for float64 on any device but CUDA.
- {ops: [linalg_lstsq.out], kernel: leastSquares, why: The CPU's default driver is gelsy.}
