"""Every way in which an operator or a module may differ from the CPU, each with its reason.

They go by OpInfo's `full_name` and ModuleInfo's `name`. One that is not here must match bit for
bit.
"""

import dataclasses
from typing import NamedTuple

import torch

from .arguments import Placed, map_leaves
from .comparison import Leeway

HALVES = (torch.float16, torch.bfloat16)
FLOATS = (torch.float32, torch.float64, *HALVES)


class Unsupported(NamedTuple):
    dtypes: tuple
    error: str  # A pattern that the device's error must match. A wrong value is never expected.
    reason: str


class Rounding(NamedTuple):
    dtypes: tuple
    epsilons: int  # See `Leeway`.
    reason: str


# Operators that raise an error where the CPU gives a result. They count against the coverage.
UNSUPPORTED: dict[str, Unsupported] = {}

# The difference grows through layers and time steps, to 14 epsilons in these samples.
_STEPWISE = Rounding(
    FLOATS, 32, "Core multiplies by the input weights once on the CPU, and per time step elsewhere."
)
_FUSED_CELL = Rounding(HALVES, 4, "The fused cell rounds once, and the CPU after every operator.")
_WIDENED = Rounding(
    (torch.float16,), 4, "Higher orders are computed in float32, which the CPU does not do."
)

ROUNDING = {
    "polygamma.polygamma_n_0": _WIDENED,
    "special.polygamma.special_polygamma_n_0": _WIDENED,
    "nn.RNN": _STEPWISE,
    "nn.GRU": _STEPWISE,
    "nn.LSTM": _STEPWISE,
    "nn.GRUCell": _FUSED_CELL,
    "nn.LSTMCell": _FUSED_CELL,
}

# The CPU refuses these modules in half precision, and the device takes them, as CUDA does.
# test/aten/test_cuda_dtypes.py checks their operators' values against a wider dtype.
HALF_ON_THE_DEVICE_ONLY = (
    "nn.AvgPool3d",
    "nn.LPPool3d",
    "nn.LocalResponseNorm",
    "nn.MultiLabelMarginLoss",
    "nn.MultiMarginLoss",
)

UNINITIALIZED = {
    "empty",
    "empty_like",
    "empty_permuted",
    "empty_strided",
    "new_empty",
    "new_empty_strided",
}

# The CPU's kernels write `out` as if it had no gaps, so that form has no reference.
IGNORE_STRIDES_OF_OUT = ("narrow_copy", "nn.functional.avg_pool3d")


def leeway_for(name, dtype):
    rounding = ROUNDING.get(name)
    return Leeway(
        epsilons=rounding.epsilons if rounding and dtype in rounding.dtypes else 0,
        uninitialized=name in UNINITIALIZED,
    )


def pin_host_arguments(op, call):
    """Keeps on the CPU what CUDA wants there."""
    if op.name == "tensor_split" and torch.is_tensor(call.args[1]):
        call.args = (call.args[0], Placed(call.args[1]), *call.args[2:])
    return call


def pin_options(kwargs, dtype):
    """Spells out what `linear_cross_entropy` would choose by the type of the device.

    In half precision, PyTorch's Python code picks a more accurate method for the CPU.
    """
    options = kwargs.get("options")
    if dtype not in HALVES or not hasattr(options, "acc_policy"):
        return kwargs
    chosen = {"acc_dtype": options.acc_dtype or torch.float32}
    if options.acc_policy == "auto":
        chosen["acc_policy"] = "compact"
    if options.chunking_method == "auto" and options.batch_chunk_size is None:
        chosen["chunking_method"] = "aspect_ratio"
    return kwargs | {"options": dataclasses.replace(options, **chosen)}


def pin_driver(op, call):
    """Avoids `lstsq`'s `gelsy` driver in older versions, where the CPU's result varies by run."""
    if op.name == "linalg.lstsq" and torch.__version__ < "2.16":
        call.args, call.kwargs = map_leaves(
            lambda leaf: "gelsd" if isinstance(leaf, str) and leaf == "gelsy" else leaf,
            (call.args, call.kwargs),
        )
    return call
