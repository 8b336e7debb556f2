# Calls that the CPU computes and CUDA refuses. README.md explains the fields, and dtypes.yaml has
# those that depend on nothing but a dtype.

- ops: [_convolution, convolution]
  refuses: [uint8, int8, int16, int32, int64]
  when: sizeOf(inputs) != Size::Empty
  why: The CPU's slow kernels take every integer dtype, and CUDA's take none.
- ops: [addmm, bmm, mm]
  refuses: [float8_e4m3fnuz, float8_e5m2fnuz]
  why: CUDA multiplies float8 only in _scaled_mm.
- ops: [scatter_reduce]
  refuses: [bool, complex64, complex128]
  when: reduce != "sum" && reduce != "mean" && index.numel() > 0
  why: &atomics CUDA has atomic sums for these dtypes, and no other reduction.
- ops: [_embedding_bag_backward, _embedding_bag_dense_backward]
  refuses: [bfloat16]
  when: mode == 2
  why: The kernel for the maximum lacks it.
- ops: [geometric]
  refuses: [bool, uint16, uint32, uint64]
  why: &cpu_only Only the CPU has a kernel for these.
- ops: [bernoulli]
  refuses: &float8 [float8_e4m3fn, float8_e5m2]
  when: self.numel() > 0
  why: *cpu_only
- ops: [histc]
  refuses: [float16]
  raises: RuntimeError
  message: HalfTensor is not supported
  why: *cpu_only

- ops: [_embedding_bag, _embedding_bag_forward_only]
  refuses: [bool, uint8, int8, int16, int32, int64, uint16, uint32, uint64, complex32, complex64,
            complex128, float8_e4m3fn, float8_e5m2]
  why: &type The CPU refuses these too, with another type of error.
- ops: [native_dropout, native_dropout_backward]
  refuses: [uint16, uint32, uint64, float8_e4m3fn, float8_e5m2]
  when: sizeOf(inputs) != Size::Empty
  why: *type
- {ops: [std, var], refuses: *float8, when: self.numel() > 0, why: *type}
- {ops: [histc], refuses: [complex32, complex64, complex128], why: *type}
- ops: [median.default, nanmedian.default]
  raises: TypeError
  message: Sort does not support complex dtypes
  when: self.is_complex() && self.numel() > 0
  why: *type
- ops: [exponential]
  raises: RuntimeError
  message: >-
    Exponential distribution is a continuous probability distribution. dtype must be a floating
    point but you specified {self.scalar_type()}
  when: "!self.is_floating_point() && self.numel() > 0"
  why: *type

- ops: [native_group_norm, native_layer_norm]
  raises: RuntimeError
  message: expected scalar type {input.scalar_type()} but found {weight.scalar_type()}
  when: input.numel() > 0 && differInDtype(input, weight)
  why: &mixed Only the CPU takes float32 parameters with an input of 16 bits.
- ops: [native_group_norm, native_layer_norm]
  raises: RuntimeError
  message: expected scalar type {input.scalar_type()} but found {bias.scalar_type()}
  when: input.numel() > 0 && differInDtype(input, bias)
  why: *mixed
- ops: [linalg_lstsq.out]
  raises: RuntimeError
  message: "torch.linalg.lstsq: `driver` other than `gels` is not supported on CUDA"
  when: driver && !isGels(*driver)
  why: cuSOLVER has no other.

- ops: [_int_mm]
  raises: RuntimeError
  message: self.size(0) needs to be greater than 16, but got {self.size(0)}
  when: self.dim() == 2 && self.size(0) <= 16
  why: &tiles cuBLASLt's kernels need whole tiles.
- ops: [_int_mm]
  raises: RuntimeError
  message: self.size(1) needs to be greater than 0 and a multiple of 8, but got {self.size(1)}
  when: self.dim() == 2 && (self.size(1) == 0 || self.size(1) % 8 != 0)
  why: *tiles
- ops: [_int_mm]
  raises: RuntimeError
  message: mat2.size(1) needs to be greater than 0 and a multiple of 8, but got {mat2.size(1)}
  when: mat2.dim() == 2 && (mat2.size(1) == 0 || mat2.size(1) % 8 != 0)
  why: *tiles
- ops: [_int_mm]
  refuses: [uint8]
  raises: RuntimeError
  message: expected scalar type Char but found Byte
  why: *cpu_only

- ops: [bmm.dtype, bmm.dtype_out, mm.dtype, mm.dtype_out]
  needs: bfloat16
  when: hasDtype(self, {BFloat16}) && out_dtype == Float
  why: &wider Older cards multiply bfloat16 only into bfloat16.
- ops: [addmm.dtype, addmm.dtype_out]
  needs: bfloat16
  when: hasDtype(mat1, {BFloat16}) && out_dtype == Float
  why: *wider

- {ops: [_scaled_mm, _scaled_mm_v2], needs: float8, why: Older tensor cores have no float8.}
- ops: &scaled [_scaled_mm, _scaled_mm_v2]
  raises: RuntimeError
  message: >-
    Expected trailing dimension of mat1 to be divisible by 16 but got mat1 shape {self.sizes()}.
  when: self.dim() == 2 && self.size(1) % 16 != 0
  why: *tiles
- ops: *scaled
  raises: RuntimeError
  message: mat2 shape {mat2.sizes()} must be divisible by 16
  when: mat2.dim() == 2 && (mat2.size(0) % 16 != 0 || mat2.size(1) % 16 != 0)
  why: *tiles
- ops: [_scaled_mm]
  raises: RuntimeError
  message: Invalid scaling configuration. A scale for each row must have two dimensions.
  when: hasDtype(scale_a, {Float}) && scale_a.dim() == 1 && scale_a.numel() > 1
  why: *type
- ops: *scaled
  raises: ValueError
  message: Multiplication of two Float8_e5m2 matrices is not supported
  when: hasDtype(self, {Float8_e5m2}) && hasDtype(mat2, {Float8_e5m2})
  why: &cublaslt cuBLASLt has no such kernel.
- ops: *scaled
  raises: RuntimeError
  message: Only multiplication of row-major and column-major matrices is supported by cuBLASLt
  when: >-
    self.dim() == 2 && mat2.dim() == 2 && self.numel() > 0 && mat2.numel() > 0 && !(isRowMajor(self)
    && isColumnMajor(mat2))
  why: *cublaslt
- ops: *scaled
  raises: RuntimeError
  message: Bias is not supported when out_dtype is set to Float32
  when: bias.defined() && out_dtype == Float
  why: *cublaslt
- ops: *scaled
  raises: RuntimeError
  message: Bias must be BFloat16 or Half, but got {bias.scalar_type()}
  when: bias.defined() && !hasDtype(bias, {BFloat16, Half})
  why: *cublaslt
- ops: *scaled
  raises: RuntimeError
  message: Bias must be {*out_dtype} to compute {*out_dtype} output, but got {bias.scalar_type()}
  when: >-
    bias.defined() && (out_dtype == BFloat16 || out_dtype == Half) && bias.scalar_type() !=
    out_dtype
  why: *cublaslt

- ops: [_add_relu, _convert_weight_to_int4pack_for_cpu, _dyn_quant_matmul_4bit,
        _dyn_quant_pack_4bit_weight, _histogramdd_bin_edges, _histogramdd_from_bin_cts,
        _histogramdd_from_bin_tensors, _spdiags, "_upsample_inter_area2d?", _upsample_lanczos2d_aa,
        _upsample_lanczos2d_aa_backward, _weight_int4pack_mm_for_cpu, histogram, narrow_copy.out]
  missing: true
  why: The dispatcher has a kernel for the CPU, and none for CUDA.
