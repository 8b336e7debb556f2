# What the kernels of networks' layers allocate while they run. README.md explains the fields.

- ops: [_convolution, convolution]
  temporaries:
    - >-
      Convolution(input, weight, stride, transposed, output_padding, groups).forward(bias, result)
  why: &cudnn cuDNN takes dense tensors in one format, and torch's own kernels a group at a time.
- ops: [convolution_backward]
  temporaries:
    - >-
      Convolution(input, weight, stride, transposed, output_padding, groups)
      .backward(grad_output, result0)
  why: *cudnn
- ops: [_convolution, convolution]
  temporaries: [bytesOf(result)]
  when: Convolution(input, weight, stride, transposed, output_padding, groups).isSplit()
  why: &joined The groups' results are then joined.
- ops: [convolution_backward]
  temporaries: [bytesOf(result0), bytesOf(result1), bytesOf(result2)]
  when: Convolution(input, weight, stride, transposed, output_padding, groups).isSplit()
  why: *joined
- ops: [convolution_backward]
  temporaries: ["reductionBuffers(grad_output, allButChannels(grad_output), sumSize(grad_output))"]
  when: result2.defined()
  why: The bias's gradient is a sum.

- {ops: [_log_softmax, _softmax], temporaries: [contiguousCopy(self)], why: &rows It reads rows.}
- ops: [_log_softmax_backward_data]
  temporaries: [contiguousCopy(grad_output), contiguousCopy(output)]
  why: *rows
- ops: [_softmax_backward_data]
  temporaries:
    - bytesOf(grad_output)
    - onlyIf(grad_output.is_non_overlapping_and_dense(), contiguousCopy(grad_output))
  why: It multiplies the gradient by the output first, and then reads rows.

- {ops: [_fused_rms_norm, native_layer_norm], temporaries: [contiguousCopy(input)], why: *rows}
- ops: [native_layer_norm_backward]
  temporaries:
    - contiguousCopy(grad_out)
    - contiguousCopy(input)
    - partialWeightGradient(input, result1)
    - partialWeightGradient(input, result2)
  why: *rows
- ops: [_fused_rms_norm_backward]
  temporaries:
    - contiguousCopy(grad_out)
    - contiguousCopy(input)
    - partialWeightGradient(input, result1)
  why: *rows
- ops: [native_group_norm]
  temporaries:
    - onlyIf(sumSize(input) != input.itemsize(), N * group * sumSize(input))
    - onlyIf(sumSize(input) != input.itemsize(), N * group * sumSize(input))
    - onlyIf(HxW > 1 && !isPlainNormalization(input, weight, bias), N * C * sumSize(input))
    - onlyIf(HxW > 1 && !isPlainNormalization(input, weight, bias), N * C * sumSize(input))
  why: Each group has its moments in float32, and each channel a scale and a shift.
- ops: [native_group_norm_backward]
  temporaries:
    - onlyIf(HxW > 1, N * C * sumSize(input))
    - onlyIf(HxW > 1, N * C * sumSize(input))
    - onlyIf(result0.defined(), N * group * sumSize(input))
    - onlyIf(result0.defined(), N * group * sumSize(input))
    - >-
      onlyIf(result0.defined() && HxW > 1 && weight.defined() && input.is_contiguous(),
      N * C * sumSize(input))
  why: It has two sums for each channel, and coefficients for each group.
- ops: [native_batch_norm.default]
  temporaries:
    - wideResults(input, result1, 4 * sumSize(input))
    - reductionBuffers(input, allButChannels(input), 4 * sumSize(input))
  when: >-
    training && (input.numel() >= INT32_MAX ||
    (!weight.defined() && !input.is_contiguous(input.suggest_memory_format())))
  why: What neither cuDNN nor torch's own kernels take goes through var_mean.
- ops: [native_batch_norm_backward]
  temporaries: [input.size(1) * sumSize(input), input.size(1) * sumSize(input)]
  when: train && input.stride(1) == 1
  why: It sums in one kernel, and scales in a second.

- ops: [avg_pool2d, avg_pool3d, max_pool2d_with_indices, max_pool3d_with_indices,
        _adaptive_avg_pool2d, _adaptive_avg_pool2d_backward, max_pool2d_with_indices_backward]
  temporaries: ["contiguousCopy(self, self.suggest_memory_format())"]
  why: &formats The kernel takes a dense tensor in one of two formats.
- ops: [adaptive_max_pool3d, avg_pool3d, reflection_pad1d, reflection_pad2d, reflection_pad3d,
        upsample_nearest1d, upsample_nearest3d,
        _upsample_nearest_exact1d, _upsample_nearest_exact3d]
  temporaries: [contiguousCopy(self)]
  why: &contiguous The kernel takes only a contiguous tensor.
- ops: [_adaptive_avg_pool3d]
  temporaries: [contiguousCopy(self)]
  when: self.dim() == 5
  why: *contiguous
- ops: [max_unpool2d, max_unpool3d]
  temporaries: [contiguousCopy(self), contiguousCopy(indices)]
  why: *contiguous
- ops: [_upsample_bicubic2d_aa, _upsample_bilinear2d_aa, _upsample_nearest_exact3d,
        upsample_nearest3d]
  temporaries: [contiguousCopy(result), contiguousCopy(self)]
  why: *contiguous
- ops: [adaptive_max_pool2d]
  temporaries: [contiguousCopy(result0), contiguousCopy(result1), contiguousCopy(self)]
  why: *contiguous
- ops: [adaptive_max_pool2d_backward]
  temporaries: [contiguousCopy(grad_output), contiguousCopy(indices), contiguousCopy(result)]
  why: *contiguous
- ops: [_upsample_nearest_exact2d, upsample_nearest2d]
  temporaries: [contiguousCopy(result), contiguousCopy(self)]
  when: self.size(1) < 4 || !self.is_contiguous(at::MemoryFormat::ChannelsLast)
  why: &few Its kernel for channels last needs four of them.
- ops: [_upsample_nearest_exact2d_backward, upsample_bilinear2d_backward,
        upsample_nearest2d_backward]
  temporaries: [contiguousCopy(result), contiguousCopy(grad_output)]
  when: grad_output.size(1) < 4 || !grad_output.is_contiguous(at::MemoryFormat::ChannelsLast)
  why: *few
- ops: [_upsample_bicubic2d_aa_backward, _upsample_bilinear2d_aa_backward,
        _upsample_nearest_exact1d_backward, _upsample_nearest_exact3d_backward,
        upsample_bicubic2d_backward, upsample_nearest1d_backward, upsample_nearest3d_backward]
  temporaries: [contiguousCopy(grad_output)]
  why: *contiguous
- ops: [upsample_trilinear3d_backward]
  temporaries: [contiguousCopy(grad_output), contiguousCopy(result)]
  why: *contiguous
- ops: [im2col]
  temporaries: [contiguousCopy(self), "onlyIf(bytesOf(result) > bytesOf(self), bytesOf(self))"]
  why: Its result starts with the input's size, and is then resized.
- ops: [col2im]
  temporaries: [contiguousCopy(self)]
  why: *contiguous
- ops: [unfold_backward]
  temporaries: [sizeof(int64_t)]
  when: step < size
  why: Windows that overlap are found by their positions.

- ops: [huber_loss, mse_loss, smooth_l1_loss]
  temporaries: [bytesOf(self)]
  when: reduction != 0
  why: &losses Each element's loss is stored before it is reduced.
- ops: [binary_cross_entropy]
  temporaries: [kFewBytes]
  when: reduction != 0
  why: The result's own storage holds each element's loss, until they are reduced.
- ops: [multi_margin_loss, multilabel_margin_loss_forward]
  temporaries:
    - contiguousCopy(self)
    - onlyIf(self.dim() == 2 && reduction != 0, self.size(0) * self.itemsize())
  when: self.dim() > 0
  why: *losses
- ops: [multi_margin_loss_backward, nll_loss2d_forward, nll_loss_backward, nll_loss_forward]
  temporaries: [contiguousCopy(self)]
  why: *contiguous
- ops: [_ctc_loss]
  temporaries: [kFewBytes, kFewBytes, kFewBytes]
  why: &lengths The lengths are copied to the device.
- ops: [_ctc_loss_backward]
  temporaries: [kFewBytes, kFewBytes, kFewBytes, bytesOf(log_alpha)]
  why: The backward variables are stored like the forward ones.
