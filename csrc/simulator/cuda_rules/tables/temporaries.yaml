# What kernels allocate while they run. README.md explains the fields.

- ops: [bmm, mm]
  temporaries: [matrixCopy(self), matrixCopy(mat2), cublasWorkspace()]
  why: &cublas cuBLAS takes a matrix by row or by column, and has a workspace.
- ops: [_addmm_activation, addmm]
  temporaries: [matrixCopy(mat1), matrixCopy(mat2), cublasWorkspace()]
  why: *cublas
- ops: [addbmm, baddbmm]
  temporaries: [matrixCopy(batch1), matrixCopy(batch2), cublasWorkspace()]
  why: *cublas
- {ops: [addmv], temporaries: [matrixCopy(mat), cublasWorkspace()], why: *cublas}
- {ops: [dot], temporaries: [cublasWorkspace()], why: *cublas}

- {ops: [_log_softmax, _softmax], temporaries: [contiguousCopy(self)], why: &rows It reads rows.}
- ops: [_log_softmax_backward_data]
  temporaries: [contiguousCopy(grad_output), contiguousCopy(output)]
  why: *rows
- ops: [_softmax_backward_data]
  temporaries:
    - bytesOf(grad_output)
    - "grad_output.is_non_overlapping_and_dense() ? contiguousCopy(grad_output) : 0"
  why: It multiplies the gradient by the output first, and then reads rows.
- {ops: [native_layer_norm], temporaries: [contiguousCopy(input)], why: *rows}
- ops: [native_layer_norm_backward]
  temporaries: [contiguousCopy(grad_out), contiguousCopy(input)]
  why: *rows

- ops: [sum]
  temporaries: ["reductionBuffer(self, result)"]
  why: A long reduction is shared among blocks.
- ops: [sort]
  temporaries:
    - radixSortLength(self, dim) * sizeof(int64_t)
    - radixSortLength(self, dim) * (sizeof(int64_t) + self.itemsize())
  why: A radix sort takes the positions to permute, and a second copy of those and of the keys.

- ops: [_scaled_dot_product_fused_attention_overrideable_backward]
  temporaries:
    - bytesAs(query, Float)
    - &ungrouped "key.size(1) < query.size(1) ? bytesOf(key) * (query.size(1) / key.size(1)) : 0"
    - *ungrouped
  why: The query's gradient is summed in float32, and each query head has its own key and value.

- ops: [_convolution, convolution]
  temporaries:
    - contiguousCopy(input, convolutionFormat(input, weight))
    - cudnnWorkspace(input, weight, result, groups)
  why: &cudnn cuDNN takes dense tensors in one format.
- ops: [convolution_backward]
  temporaries:
    - contiguousCopy(grad_output, convolutionFormat(input, weight))
    - contiguousCopy(input, convolutionFormat(input, weight))
    - cudnnWorkspace(input, weight, grad_output, groups)
  why: *cudnn
