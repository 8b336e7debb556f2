# `make dtypes` writes this file, from torch's CUDA backend. Do not edit it.

- ops: ["_trilinear?", "bmm?", "max_pool2d_with_indices?", "max_pool3d_with_indices?", "mv?",
        "vdot?"]
  refuses: [uint8, int8, int16, int32, int64]
  when: sizeOf(inputs) >= Size::Several
  why: &why Only the CPU has a kernel for these.
- ops: ["_upsample_bilinear2d_aa?", "upsample_bicubic2d?", "upsample_bilinear2d?"]
  refuses: [uint8]
  when: sizeOf(inputs) >= Size::Several
  why: *why
- ops: ["abs?"]
  refuses: [float8_e4m3fn]
  why: *why
- ops: ["addbmm?", "addmm?", "mm?"]
  refuses: [uint8, int8, int16, int32, int64, float8_e4m3fn, float8_e5m2]
  when: sizeOf(inputs) >= Size::Single
  why: *why
- ops: ["addcmul?"]
  refuses: [complex32]
  when: sizeOf(inputs) >= Size::Single
  why: *why
- ops: ["addmv?", "baddbmm?", "dot?"]
  refuses: [uint8, int8, int16, int32, int64]
  when: sizeOf(inputs) >= Size::Single
  why: *why
- ops: ["all?", "any?"]
  refuses: [complex32, uint16, uint32, uint64, float8_e4m3fn, float8_e5m2]
  when: sizeOf(inputs) >= Size::Several
  why: *why
- ops: ["aminmax?", "roll?", "topk?"]
  refuses: [uint16, uint32, uint64, float8_e4m3fn, float8_e5m2]
  when: sizeOf(inputs) >= Size::Single
  why: *why
- ops: ["avg_pool2d?"]
  refuses: [int64]
  when: sizeOf(inputs) >= Size::Several
  why: *why
- ops: ["avg_pool3d?"]
  refuses: [int64]
  why: *why
- ops: ["bitwise_and?", "bitwise_or?", "bitwise_xor?", "index?"]
  refuses: [uint16, uint32, uint64]
  why: *why
- ops: ["convolution?"]
  refuses: [int16, int64]
  when: sizeOf(inputs) >= Size::Several
  why: *why
- ops: ["histc?"]
  refuses: [bfloat16]
  why: *why
- ops: ["igamma?", "igammac?"]
  refuses: [float16, bfloat16]
  why: *why
- ops: ["index_reduce?"]
  refuses: [complex32, complex64, complex128, bool, uint16, uint32, uint64, float8_e4m3fn,
        float8_e5m2]
  when: sizeOf(inputs) >= Size::Several
  why: *why
- ops: ["masked_select?", "scatter.reduce?", "scatter.value?", "scatter.value_reduce?",
        "scatter_add?", "scatter_reduce?"]
  refuses: [uint16, uint32, uint64]
  when: sizeOf(inputs) >= Size::Single
  why: *why
- ops: ["mul.Tensor?"]
  refuses: [uint16, uint32, uint64, float8_e4m3fn, float8_e5m2]
  why: *why
- ops: ["native_dropout_backward?"]
  refuses: [complex32, complex64, complex128, bool, uint8, int8, int16, int32, int64]
  when: sizeOf(inputs) >= Size::Single
  why: *why
- ops: ["sort?"]
  refuses: [uint16, uint32, uint64]
  when: sizeOf(inputs) >= Size::Several
  why: *why
- ops: ["sum?"]
  refuses: [float8_e4m3fn, float8_e5m2]
  when: sizeOf(inputs) >= Size::Several
  why: *why
