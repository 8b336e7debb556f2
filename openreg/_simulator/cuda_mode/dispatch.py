"""What operators do differently. See Note [CUDA mode in the dispatcher]."""

from openreg._C import cuda_mode
from openreg._simulator.cuda_mode.patches import Patches

_INTEGERS = ["uint8", "int8", "int16", "int32", "int64"]
_HALVES = ["float16", "bfloat16"]

# Dtypes that OpInfo lists for the CPU but not for CUDA, as a test checks. Composites such as
# `matmul` and `conv2d` need no entry, since they are built from these.
_REFUSED = {
    "_convolution": ["int64"],
    "_upsample_bicubic2d_aa": ["uint8"],
    "_upsample_bilinear2d_aa": ["uint8"],
    "_upsample_inter_area2d": ["uint8", "float32", "float64"],
    "addbmm": _INTEGERS,
    "addmm": _INTEGERS,
    "addmv": _INTEGERS,
    "avg_pool2d": ["int64"],
    "avg_pool3d": ["int64"],
    "baddbmm": _INTEGERS,
    "bmm": _INTEGERS,
    "convolution": ["int64"],
    "dot": _INTEGERS,
    "histc": _HALVES,
    "histogram": ["float32", "float64"],
    "_histogramdd_from_bin_cts": ["float32", "float64"],
    "_histogramdd_from_bin_tensors": ["float32", "float64"],
    "igamma": _HALVES,
    "igammac": _HALVES,
    "max_pool2d_with_indices": _INTEGERS,
    "max_pool3d_with_indices": _INTEGERS,
    "mm": _INTEGERS,
    "native_dropout_backward": ["bool", *_INTEGERS],
    "scatter_reduce": ["bool"],
    "upsample_bicubic2d": ["uint8"],
    "upsample_bilinear2d": ["uint8"],
    "vdot": _INTEGERS,
}
_ALLOWED_WITH = {"scatter_reduce": "sum"}


def install(patches: Patches) -> None:
    cuda_mode.override_dispatch(
        [
            cuda_mode.Refusal(f"aten::{op}", dtypes, _ALLOWED_WITH.get(op, ""))
            for op, dtypes in _REFUSED.items()
        ]
    )
    patches.callback(cuda_mode.restore_dispatch)
