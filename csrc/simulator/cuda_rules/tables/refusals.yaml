# Calls that the CPU computes and CUDA refuses. README.md explains the fields.

- ops: [addbmm, addmm, addmv, baddbmm, bmm, dot, max_pool2d_with_indices, max_pool3d_with_indices,
        mm, native_dropout_backward, vdot]
  refuses: [uint8, int8, int16, int32, int64]
  why: &cpu_only OpInfo lists these dtypes for the CPU, and not for CUDA.
- {ops: [native_dropout_backward], refuses: [bool], why: *cpu_only}
- {ops: [scatter_reduce], refuses: [bool], when: reduce != "sum", why: *cpu_only}
- {ops: [histc, igamma, igammac], refuses: [float16, bfloat16], why: *cpu_only}
- ops: [_convolution, convolution]
  refuses: [uint8, int8, int16, int32]
  why: The CPU's slow kernels take every integer dtype, and CUDA's take none.
- ops: [addmm, bmm, mm]
  refuses: [float8_e4m3fn, float8_e4m3fnuz, float8_e5m2, float8_e5m2fnuz]
  why: CUDA multiplies float8 only in _scaled_mm.
- {ops: [_convolution, avg_pool2d, avg_pool3d, convolution], refuses: [int64], why: *cpu_only}
- ops: [_upsample_bicubic2d_aa, _upsample_bilinear2d_aa, "_upsample_inter_area2d?",
        upsample_bicubic2d, upsample_bilinear2d]
  refuses: [uint8]
  why: *cpu_only

- ops: [_add_relu, _convert_weight_to_int4pack_for_cpu, _dyn_quant_matmul_4bit,
        _dyn_quant_pack_4bit_weight, _histogramdd_from_bin_cts, _histogramdd_from_bin_tensors,
        _spdiags, "_upsample_inter_area2d?", _upsample_lanczos2d_aa, _upsample_lanczos2d_aa_backward,
        _weight_int4pack_mm_for_cpu, histogram]
  missing: true
  why: The dispatcher has a kernel for the CPU, and none for CUDA.

- {ops: [_scaled_mm, _scaled_mm_v2], needs: float8, why: Older tensor cores have no float8.}
