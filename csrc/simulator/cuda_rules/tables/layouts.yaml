# Results whose strides are not the CPU's. README.md explains the fields.

- ops: [channel_shuffle, max_unpool2d, max_unpool3d, pixel_shuffle, pixel_unshuffle,
        reflection_pad2d, reflection_pad2d_backward, reflection_pad3d, reflection_pad3d_backward,
        replication_pad2d, replication_pad2d_backward, replication_pad3d,
        replication_pad3d_backward]
  layout: {result: rowMajor()}
  why: Only the CPU has a kernel for channels last.
- {ops: [nonzero_static], layout: {result: columnMajor()}, why: It writes one dimension at a time.}
- ops: [_convolution, convolution]
  layout:
    result: Convolution(input, weight, stride, transposed, output_padding, groups).layout()
  why: &cudnn cuDNN has one format for all of a call's tensors.
- ops: [convolution_backward]
  layout:
    result0: Convolution(input, weight, stride, transposed, output_padding, groups).layout()
    result1: >-
      Convolution(input, weight, stride, transposed, output_padding, groups).weightGradientLayout()
  why: *cudnn
- ops: [native_batch_norm]
  layout: {result0: like(input)}
  when: "!weight.defined() && input.is_non_overlapping_and_dense()"
  why: Without a weight cuDNN is not used, and torch's own kernel keeps any order.
- ops: [native_batch_norm_backward]
  layout: {result0: rowMajor()}
  when: "!train"
  why: In evaluation the gradient is one elementwise kernel, into a new tensor.
- ops: [native_dropout_backward]
  layout: {result: memoryFormatOf(grad_output)}
  why: Its result is allocated before the kernel is chosen.
- ops: [_linalg_svd]
  layout: {result2: rowMajor()}
  why: "cuSOLVER gives V by column, so Vh is by row."
- ops: [_fft_c2c]
  layout: {result: "complexToComplex(self, dim).layout"}
  why: &passes cuFFT works in passes.
- {ops: [_fft_c2r], layout: {result: "complexToReal(self, dim).layout"}, why: *passes}
- {ops: [_fft_r2c], layout: {result: "realToComplex(self, dim, result).layout"}, why: *passes}
