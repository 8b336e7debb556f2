# Where a GPU treats an operator differently from the CPU. Each row has `ops`, which stand for all
# their overloads and in-place forms, `why`, and some of these. An operator may have several rows.
#
#   devices: {argument: DeviceRule}  where an argument may be, if torch's definitions do not tell
#   sync: SyncRule                   when CUDA's kernel makes the host wait, if no tag tells
#   refuses: [dtypes]                by name, of the first tensor, `unless` an argument is this text
#   level: cuda                      in a row with only a refusal: only where the name is CUDA's
#   takes: [dtypes]                  the CPU lacks these, so they are computed in a wider dtype
#   adapter: name                    the same by a function of csrc/aten/composed/CudaDtypes.cpp
#   host_results: true               the results are CPU tensors
#   updates_statistics: true         it writes its `running_*` arguments, unknown to its schema
# SIMULATOR ONLY BEGIN
#   asserts: text|text               in CUDA mode, an error with such a text is a device-side assert
#   nondeterministic: always         in CUDA mode, or [argument, values] for when; a tensor's value
#                                    is its dtype
#   missing: true                    in CUDA mode, it has no kernel
#   tf32: [arguments]                on a card, these factors are rounded where torch's flags allow
#   capability: 89                   a card older than this, 8.9, refuses it
# SIMULATOR ONLY END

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
- {ops: [index_fill, masked_fill], sync: ReadsValue, why: The value is read with item().}
- ops: [index]
  devices: {indices: Cpu}
  sync: Indexing
  why: The kernel checks that the indices are on its device or the CPU, and moves them.
- ops: [_index_put_impl]
  devices: {indices: Anywhere, values: AnyScalar}
  sync: Assigning
  why: The kernel moves indices, and a single value, to the indexed tensor.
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
- {ops: [repeat_interleave], sync: UnlessSized, why: The repeats are summed to size the result.}
- ops: [_linalg_eigh, _linalg_svd, cholesky, linalg_eig]
  sync: Always
  why: They read the solver's status.
- ops: [_coalesce, _to_sparse, _to_sparse_csc, _to_sparse_csr]
  sync: Always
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

# Composites such as matmul and conv2d need no row, since they are built from these.
- ops: [addbmm, addmm, addmv, baddbmm, bmm, dot, max_pool2d_with_indices, max_pool3d_with_indices,
        mm, native_dropout_backward, vdot]
  refuses: [uint8, int8, int16, int32, int64]
  level: cuda
  why: &cpu_only OpInfo lists these dtypes for the CPU, and not for CUDA.
- {ops: [native_dropout_backward], refuses: [bool], level: cuda, why: *cpu_only}
- {ops: [scatter_reduce], refuses: [bool], unless: sum, level: cuda, why: *cpu_only}
- {ops: [histc, igamma, igammac], refuses: *halves, level: cuda, why: *cpu_only}
- ops: [_convolution, convolution]
  refuses: [uint8, int8, int16, int32]
  level: cuda
  why: The CPU's slow kernels take every integer dtype, and CUDA's take none.
- ops: [addmm, bmm, mm]
  refuses: [float8_e4m3fn, float8_e4m3fnuz, float8_e5m2, float8_e5m2fnuz]
  level: cuda
  why: CUDA multiplies float8 only in _scaled_mm.
- ops: [_convolution, avg_pool2d, avg_pool3d, convolution]
  refuses: [int64]
  level: cuda
  why: *cpu_only
- ops: [_upsample_bicubic2d_aa, _upsample_bilinear2d_aa, _upsample_inter_area2d, upsample_bicubic2d,
        upsample_bilinear2d]
  refuses: [uint8]
  level: cuda
  why: *cpu_only
- ops: [_histogramdd_from_bin_cts, _histogramdd_from_bin_tensors, _upsample_inter_area2d, histogram]
  refuses: [float32, float64]
  level: cuda
  why: *cpu_only
# SIMULATOR ONLY BEGIN

- {ops: [bmm, mm], tf32: [self, mat2], why: &cublas cuBLAS runs them on tensor cores.}
- {ops: [_addmm_activation, addmm], tf32: [mat1, mat2], why: *cublas}
- {ops: [addbmm, baddbmm], tf32: [batch1, batch2], why: *cublas}
- {ops: [_convolution, convolution], tf32: [input, weight], why: &cudnn So does cuDNN.}
- {ops: [convolution_backward], tf32: [grad_output, input, weight], why: *cudnn}
- {ops: [_scaled_mm, _scaled_mm_v2], capability: 89, why: Older tensor cores have no float8.}

- ops: [_index_put_impl, embedding, gather, index, index_add, index_copy, index_fill, index_reduce,
        index_select, put, scatter, scatter_add, scatter_reduce, take]
  asserts: is out of bounds for dimension|index out of range|out of DATA bounds|tried to access index
  why: &in_kernel Only the kernel sees the values.
- ops: [multi_margin_loss, nll_loss2d_forward, nll_loss_forward]
  asserts: is out of bounds.|target out of range
  why: *in_kernel
- ops: [_embedding_bag, _embedding_bag_forward_only]
  asserts: Expected idx >= 0|is not in the valid range
  why: *in_kernel
- {ops: [binary_cross_entropy], asserts: should be between 0 and 1, why: *in_kernel}
- {ops: [multinomial], asserts: probability tensor contains|invalid multinomial, why: *in_kernel}
- {ops: [bernoulli], asserts: p_in >= 0, why: *in_kernel}
- {ops: [poisson], asserts: invalid Poisson rate, why: *in_kernel}
- {ops: [masked_scatter], asserts: Number of elements of source, why: *in_kernel}
- {ops: [max_unpool2d, max_unpool3d], asserts: invalid max index, why: *in_kernel}
- {ops: [_assert_async], asserts: "|", why: Its text is the caller's.}

- ops: [_adaptive_avg_pool2d_backward, _adaptive_avg_pool3d_backward,
        _upsample_bicubic2d_aa_backward, _upsample_bilinear2d_aa_backward,
        adaptive_max_pool2d_backward, avg_pool3d_backward, fractional_max_pool2d_backward,
        fractional_max_pool3d_backward, grid_sampler_2d_backward, grid_sampler_3d_backward,
        index_reduce, put, reflection_pad1d_backward, reflection_pad3d_backward,
        replication_pad1d_backward, replication_pad2d_backward, replication_pad3d_backward,
        upsample_bicubic2d_backward, upsample_linear1d_backward, upsample_trilinear3d_backward]
  nondeterministic: always
  why: &atomics CUDA's kernel adds with atomics. torch.nn.functional avoids some of these itself.
- {ops: [bincount], nondeterministic: [weights, Float, Double, Half, Int, Long], why: *atomics}
- ops: [histc]
  nondeterministic: [self, Float]
  why: The same. Doubles are let through, since the adapter counts integers as doubles.
- {ops: [nll_loss2d_forward], nondeterministic: [reduction, "1", "2"], why: *atomics}
- {ops: [scatter, scatter_reduce], nondeterministic: [reduce, multiply, prod], why: *atomics}
- ops: [_embedding_bag_backward, _embedding_bag_dense_backward]
  nondeterministic: [mode, "2"]
  why: *atomics

- ops: [_add_relu, _convert_weight_to_int4pack_for_cpu, _dyn_quant_matmul_4bit,
        _dyn_quant_pack_4bit_weight, _spdiags, _upsample_lanczos2d_aa,
        _upsample_lanczos2d_aa_backward, _weight_int4pack_mm_for_cpu, quantized_gru, quantized_lstm]
  missing: true
  why: The dispatcher has a kernel for the CPU, and none for CUDA.
# SIMULATOR ONLY END
