# Sizes that are too large for CUDA's kernels. README.md explains the fields.

- ops: [reflection_pad1d, reflection_pad2d, reflection_pad3d, replication_pad2d,
        replication_pad3d_backward]
  raises: RuntimeError
  message: input tensor must fit into 32-bit index math
  when: self.numel() >= INT32_MAX
  why: &indices The kernel counts elements in 32 bits.
- ops: [_adaptive_avg_pool2d]
  raises: RuntimeError
  message: adaptive_avg_pool2d takes a channels-last tensor only of fewer than 2^31 elements
  when: self.numel() >= INT32_MAX && self.suggest_memory_format() == at::MemoryFormat::ChannelsLast
  why: *indices
- ops: [_upsample_nearest_exact1d, upsample_nearest1d]
  raises: RuntimeError
  message: upsample_nearest1d only supports output tensors with up to INT_MAX elements
  when: >-
    self.dim() == 3 && output_size.size() == 1 &&
    self.size(0) * self.size(1) * output_size[0] > INT32_MAX
  why: *indices
- ops: [_upsample_nearest_exact2d_backward, upsample_nearest2d_backward]
  raises: RuntimeError
  message: upsample_nearest_nhwc only supports grad_output tensors with less than INT_MAX elements
  when: >-
    grad_output.numel() >= INT32_MAX && grad_output.size(1) >= 4 &&
    grad_output.is_contiguous(at::MemoryFormat::ChannelsLast)
  why: *indices
- ops: [kthvalue]
  raises: RuntimeError
  message: "kthvalue(): dimension {dim} is too large ({self.size(dim)}). CUDA takes up to INT_MAX."
  when: self.numel() > INT32_MAX && self.size(dim) > INT32_MAX
  why: *indices
- ops: [native_layer_norm_backward]
  raises: RuntimeError
  message: Normalized shape should have less than INT_MAX elements
  when: c10::multiply_integers(normalized_shape) >= INT32_MAX
  why: *indices

- ops: [fractional_max_pool2d]
  raises: AcceleratorError
  message: invalid configuration argument
  when: self.dim() >= 3 && std::max(self.size(0), self.size(-3)) > 65535
  why: The batch and the channels are the grid's later axes.

- ops: [_upsample_bilinear2d_aa]
  raises: RuntimeError
  message: &scale >-
    Provided interpolation parameters can not be handled with current algorithm implementation.
    Please reduce the scale factor. Too much shared memory required.
  when: exceedsSharedMemory(self, output_size, align_corners, 1)
  why: &weights A block keeps the filter's weights in shared memory.
- ops: [_upsample_bicubic2d_aa]
  raises: RuntimeError
  message: *scale
  when: exceedsSharedMemory(self, output_size, align_corners, 2)
  why: *weights
