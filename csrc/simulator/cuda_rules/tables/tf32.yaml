# The factors that tensor cores round. README.md explains the fields.

- ops: [bmm, mm]
  tf32: [self, mat2]
  when: productUsesTf32(self, mat2)
  why: &cublas cuBLAS runs them on tensor cores.
- ops: [_addmm_activation, addmm]
  tf32: [mat1, mat2]
  when: productUsesTf32(mat1, mat2)
  why: *cublas
- ops: [addbmm, baddbmm]
  tf32: [batch1, batch2]
  when: productUsesTf32(batch1, batch2)
  why: *cublas
- ops: [_convolution, convolution]
  tf32: [input, weight]
  when: convolutionUsesTf32(input, weight, groups)
  why: &cudnn So does cuDNN.
- ops: [convolution_backward]
  tf32: [grad_output, input, weight]
  when: hasDtype(grad_output, {Float}) && convolutionUsesTf32(input, weight, groups)
  why: *cudnn
