# Where any accelerator treats an operator differently from the CPU. A row has `ops`, `why`, and some
# of the fields below. An operator may have several rows. The build stops at a misspelt name.
#
#   ops: [add, mm.out, "cholesky?"]  `add` is every overload and in-place form, and `mm.out` is one.
#                                    A `?` marks one that some releases of torch lack.
#   when: expression                 `sync` or the refusal holds only if this C++ is true. It may name
#                                    the arguments, and use Vocabulary.h. An overload that lacks one
#                                    of those arguments is left out.
#
#   devices: {argument: DeviceRule}  Where an argument may be, if torch's definitions do not tell.
#   sync: true                       Whether the host waits, if no tag tells. The first row counts.
#   refuses: [dtypes]                The device has no kernel for a first tensor of these dtypes.
#   raises: TypeError                With `message`, any other refusal. In the message, each {...} is
#   message: text                    an expression. Either may also replace the usual one of `refuses`.
#   takes: [dtypes]                  The CPU lacks these, so they are computed in a wider dtype.
#   adapter: name                    The same, by a function of csrc/aten/composed/CudaDtypes.cpp.
#   host_results: true               The results are CPU tensors.
#   updates_statistics: true         It writes its `running_*` arguments, unknown to its schema.

- ops: [lerp]
  devices: {self: Same, end: Same, weight: CpuScalar}
  why: Only the weight can be passed to the kernel by value.
- {ops: [addcmul], devices: {tensor2: CpuScalar}, why: The same for the second factor.}
- ops: [floor_divide, ldexp, rsub]
  devices: {self: CpuScalar, other: CpuScalar}
  why: They are, or are made of, binary TensorIterator operators, but lack the pointwise tag.
- {ops: [binary_cross_entropy], devices: {weight: CpuScalar}, why: It is applied with mul_.}
- ops: [where]
  devices: {condition: MovedScalar, self: MovedScalar, other: MovedScalar}
  why: The kernel moves scalars to the device of the first operand that has one.
- ops: [masked_fill]
  devices: {self: Same, mask: Same, value: MovedScalar}
  why: The kernel reads the value with item(), but refuses to fill a CPU tensor.
- {ops: [fill, index_fill], devices: {value: AnyScalar}, why: It is read with item().}
- ops: [index_fill.int_Tensor, index_fill_.int_Tensor, masked_fill.Tensor, masked_fill_.Tensor]
  sync: true
  when: "!value.is_cpu()"
  why: The value is read with item().
- ops: [index]
  devices: {indices: Cpu}
  why: The kernel checks that the indices are on its device or the CPU, and moves them.
- ops: [_index_put_impl]
  devices: {indices: Anywhere, values: AnyScalar}
  why: The kernel moves indices, and a single value, to the indexed tensor.
- {ops: [index], sync: true, when: indexingWaits(indices), why: &masks A mask is counted first.}
- ops: [_index_put_impl]
  sync: true
  when: indexingWaits(indices) && !isMaskedFill(indices, values, accumulate)
  why: *masks
- {ops: [bernoulli], devices: {self: Anywhere, p: Anywhere}, why: Probabilities are moved.}
- ops: [_fused_adagrad, _fused_adam, _fused_adamw, _fused_sgd]
  devices: {lr: Cpu}
  why: A learning rate on the CPU is read with item().
- {ops: [copy, copy_sparse_to_sparse], devices: {src: Anywhere}, why: They are copies.}
- ops: [_empty_per_channel_affine_quantized]
  devices: {scales: Anywhere, zero_points: Anywhere}
  why: The device argument decides, and the quantization parameters are moved there.
- {ops: [is_same_size], devices: {other: Anywhere}, why: Only the shapes are read.}
- {ops: [_nested_from_padded], devices: {cpu_nested_shape_example: Cpu}, why: It holds shapes.}
- ops: [_nested_tensor_size, _nested_tensor_storage_offsets, _nested_tensor_strides]
  host_results: true
  why: The shapes of a nested tensor live on the CPU.
- ops: [batch_norm_update_stats, native_batch_norm]
  updates_statistics: true
  why: Their schemas are older than alias annotations.
- ops: [repeat_interleave]
  sync: true
  when: "!output_size"
  why: The repeats are summed to size the result.
- ops: [_linalg_eigh, _linalg_svd, "cholesky?", linalg_eig]
  sync: true
  why: They read the solver's status.
- ops: [_coalesce, _to_sparse, _to_sparse_csc, _to_sparse_csr]
  sync: true
  why: They count the elements to keep.

- ops: [_upsample_bicubic2d_aa, _upsample_bicubic2d_aa_backward, _upsample_bilinear2d_aa,
        _upsample_bilinear2d_aa_backward, avg_pool3d, avg_pool3d_backward, multi_margin_loss,
        multi_margin_loss_backward, multilabel_margin_loss_backward,
        multilabel_margin_loss_forward, sparse_sampled_addmm]
  takes: &halves [float16, bfloat16]
  why: &cuda_only OpInfo lists these dtypes for CUDA, and not for the CPU.
- {ops: [polygamma, round, rrelu_with_noise], takes: [float16], why: *cuda_only}
- {ops: [abs, trace], takes: [bool], why: *cuda_only}
- ops: [scatter]
  takes: [float8_e4m3fn, float8_e4m3fnuz, float8_e5m2, float8_e5m2fnuz]
  why: *cuda_only
- {ops: [addmm, addmv, mm], adapter: compressedHalves, why: *cuda_only}
- {ops: [histc], adapter: integerHistogram, why: *cuda_only}
- {ops: [nansum], adapter: complexNansum, why: *cuda_only}
- {ops: [_log_softmax, _softmax], adapter: softmax, why: &mixed Only CUDA has half_to_float.}
- {ops: [_log_softmax_backward_data, _softmax_backward_data], adapter: softmaxBackward, why: *mixed}
