# `make dtypes` writes this file, from torch's CUDA backend. Do not edit it.

- ops: ["_pdist_backward?", "_upsample_bilinear2d_aa?", "_upsample_bilinear2d_aa_backward?",
        "avg_pool3d?", "avg_pool3d_backward?", "multi_margin_loss?", "multi_margin_loss_backward?",
        "multilabel_margin_loss_backward?", "multilabel_margin_loss_forward?"]
  takes: [float16, bfloat16]
  why: &why Only CUDA has a kernel for these.
- ops: ["abs?", "median.default?", "nanmedian.default?"]
  takes: [bool]
  why: *why
- ops: ["acos?", "acosh?", "angle?", "asin?", "asinh?", "atan?", "atanh?", "cos?", "cosh?",
        "div.Scalar?", "div.Tensor?", "equal?", "exp?", "ldexp?", "lerp?", "log?", "logaddexp?",
        "logsumexp?", "pow?", "prod?", "reflection_pad2d_backward?", "rsqrt?", "sigmoid?",
        "sigmoid_backward?", "sin?", "sinh?", "sqrt?", "sum?", "tan?", "tanh?", "tanh_backward?"]
  takes: [complex32]
  why: *why
- ops: ["channel_shuffle?", "pixel_shuffle?", "pixel_unshuffle?"]
  takes: [complex32, uint16, uint32, uint64, float8_e4m3fn, float8_e5m2]
  why: *why
- ops: ["count_nonzero?"]
  takes: [uint16, uint32, uint64, float8_e4m3fn, float8_e5m2]
  why: *why
- ops: ["eye?"]
  takes: [complex32, uint16, uint32, uint64]
  why: *why
- ops: ["flip?", "gather?", "rot90?", "scatter.src?"]
  takes: [complex32, float8_e4m3fn, float8_e5m2]
  why: *why
- ops: ["histc?", "max_unpool2d?", "max_unpool3d?"]
  takes: [uint8, int8, int16, int32, int64]
  why: *why
- ops: ["isin?"]
  takes: [uint16, uint32, uint64]
  why: *why
- ops: ["rrelu_with_noise?"]
  takes: [float16]
  why: *why
- ops: ["scatter.value?"]
  takes: [float8_e4m3fn, float8_e5m2]
  why: *why
- ops: ["trace?"]
  takes: [complex32, bool, uint16, uint32, uint64]
  why: *why
