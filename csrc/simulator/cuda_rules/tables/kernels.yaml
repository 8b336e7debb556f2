# Kernels that return or keep other tensors than the CPU's. README.md explains the fields.

- ops: [_chunk_cat, _fused_rms_norm]
  kernel: fused
  why: CUDA has one kernel, where the CPU calls other operators.
- {ops: [log_sigmoid_forward.default], kernel: logSigmoid, why: &buffer Only the CPU has a buffer.}
- {ops: [log_sigmoid_backward.default], kernel: logSigmoidBackward, why: *buffer}
- ops: [_batch_norm_with_update.default, _native_batch_norm_legit.default,
        _native_batch_norm_legit.no_stats, native_batch_norm.default]
  kernel: batchNorm
  why: &statistics CUDA's statistics are at least float32, and it saves them in evaluation too.
- ops: [batch_norm_backward, native_batch_norm_backward.default]
  kernel: batchNormBackward
  why: *statistics
- {ops: [linalg_lstsq.out], kernel: leastSquares, why: The CPU's default driver is gelsy.}
