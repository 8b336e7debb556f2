# Where any accelerator treats an operator differently from the CPU. A row has `ops`, `why`, and
# some of the fields below. An operator may have several rows. The build stops at a misspelt name.
#
#   ops: [add, mm.out, "cholesky?"]  `add` is every overload and in-place form, and `mm.out` is one.
#                                    A `?` marks one that some releases of torch lack.
#   when: expression                 `sync` or the refusal holds only if this C++ is true. It may
#                                    name the arguments, and use Vocabulary.h. An overload that
#                                    lacks one of those arguments is left out.
#
#   devices: {argument: DeviceRule}  Where an argument may be, if torch's definitions do not tell.
#   sync: true                       Whether the host waits, if no tag tells. The first row counts.
#   refuses: [dtypes]                The device has no kernel for a first tensor of these dtypes.
#   raises: TypeError                With `message`, any other refusal. In the message, each {...}
#   message: text                    is an expression. Beside `refuses`, each replaces the default.
#   takes: [dtypes]                  The CPU lacks these, so they are computed in a wider dtype.
#   adapter: name                    Other such calls, by a function of composed/Adapters.h.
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
- ops: ["cholesky?", _linalg_eigh, _linalg_eigvals, _linalg_svd, linalg_eig, linalg_eigvals.out,
        linalg_matrix_exp, "linalg_matrix_sqrth?", "linalg_polar?"]
  sync: true
  when: sizeOf(inputs) != Size::Empty
  why: They read the solver's status, or a norm.
- {ops: [linalg_lstsq], sync: true, why: It reads the solver's status.}
- ops: [sum.dim_IntList]
  sync: true
  when: self.layout() != at::kStrided && !(self.is_sparse() && namesEveryDimension(self, dim))
  why: The sums of a sparse tensor are coalesced.
- ops: [_coalesce, _to_sparse, _to_sparse_csc, _to_sparse_csr, _sparse_csr_sum]
  sync: true
  why: They count the elements to keep.
- ops: [_unique, _unique2, unique_consecutive, unique_dim, unique_dim_consecutive]
  sync: true
  when: self.numel() > 0
  why: They count them too.
- ops: [equal]
  sync: true
  when: self.numel() > 0 && self.sizes() == other.sizes()
  why: Shapes are compared on the host.
- ops: [histc]
  sync: true
  when: min.toDouble() == max.toDouble() && self.numel() > 0
  why: It finds the range.
- ops: [isin.Tensor_Tensor, isin.Tensor_Tensor_out]
  sync: true
  when: elements.numel() > 0 && !comparesEachPair(elements, test_elements)
  why: It finds the unique values.
- ops: [searchsorted]
  sync: true
  when: sorter.defined() && sorter.numel() > 0
  why: The range of the sorter is checked.
- {ops: [_ctc_loss_backward], sync: true, why: The lengths are copied to the device.}
- ops: [segment_reduce]
  sync: true
  when: lengths.defined() && !unsafe
  why: The lengths are checked.

# dtypes.yaml has most dtypes that only CUDA takes. These are the ones that it cannot tell.
- ops: [sparse_sampled_addmm]
  takes: &halves [float16, bfloat16]
  why: &cuda_only CUDA has kernels for these, and the CPU does not.
- ops: [_sample_dirichlet, _standard_gamma, _standard_gamma_grad, binomial]
  takes: *halves
  why: *cuda_only
- {ops: [scatter], takes: [float8_e4m3fnuz, float8_e5m2fnuz], why: *cuda_only}
- {ops: [polygamma, round, rrelu_with_noise], takes: [float16], why: *cuda_only}
- {ops: [_fft_c2c, _fft_c2r, _fft_r2c], takes: [float16, complex32], why: *cuda_only}
- {ops: [_fft_r2c], adapter: bfloat16Signal, why: *cuda_only}
- {ops: [addmm, addmv, mm], adapter: compressedHalves, why: *cuda_only}
- {ops: [histc], adapter: integerHistogram, why: *cuda_only}
- {ops: [nansum], adapter: complexNansum, why: *cuda_only}
- ops: [_adaptive_avg_pool3d.default, avg_pool2d.default, reflection_pad1d.default,
        reflection_pad2d.default, reflection_pad3d.default, replication_pad1d.default,
        replication_pad2d.default, replication_pad3d.default, tril_indices.default,
        triu_indices.default]
  adapter: emptyOfAnyDtype
  why: The CPU looks at the dtype first.
- ops: [batch_norm_backward, native_batch_norm_backward.default]
  adapter: floatStatistics
  why: CUDA saves them in float32 for any input of 16 bits.
- {ops: [trace.default], adapter: sumOfDiagonal, why: *cuda_only}
- ops: [_fused_adam_.default, _fused_adam_.tensor_lr, _fused_adamw_.default,
        _fused_adamw_.tensor_lr]
  adapter: halfPrecisionState
  why: *cuda_only
- {ops: [_log_softmax, _softmax], adapter: softmax, why: &mixed Only CUDA has half_to_float.}
- {ops: [_log_softmax_backward_data, _softmax_backward_data], adapter: softmaxBackward, why: *mixed}
- {ops: [_linalg_svd], adapter: anySvdDriver, why: Only CUDA has a choice of drivers.}
- {ops: [linalg_lu, linalg_lu_factor_ex], adapter: luWithoutPivots, why: The CPU always pivots.}
- {ops: [_fused_rms_norm_backward], adapter: rmsNormBackward, why: The CPU has no such kernel.}
- ops: [_fft_c2c, _fft_r2c]
  raises: RuntimeError
  message: >-
    cuFFT only supports dimensions whose sizes are powers of two when computing in half precision,
    but got a signal size of{c10::IntArrayRef(signalSizes(self, dim))}
  when: hasDtype(self, {Half, ComplexHalf}) && !arePowersOfTwo(signalSizes(self, dim))
  why: &cufft cuFFT has no other kernels in half precision.
- ops: [_fft_c2r]
  raises: RuntimeError
  message: >-
    cuFFT only supports dimensions whose sizes are powers of two when computing in half precision,
    but got a signal size of{c10::IntArrayRef(signalSizes(self, dim, last_dim_size))}
  when: hasDtype(self, {ComplexHalf}) && !arePowersOfTwo(signalSizes(self, dim, last_dim_size))
  why: *cufft
