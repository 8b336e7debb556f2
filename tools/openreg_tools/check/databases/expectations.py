"""Every way in which an operator or a module may differ from the CPU, each with its reason.

They go by OpInfo's `full_name` and ModuleInfo's `name`.
"""

import dataclasses
from typing import Any, NamedTuple

import torch

from openreg_tools.check.arguments import Placed, map_leaves
from openreg_tools.check.comparison import Call, Tolerance

HALVES = (torch.float16, torch.bfloat16)
FLOATS = (torch.float32, torch.float64, *HALVES)


def _names(text: str) -> set[str]:
    return set(text.split())


class Rounding(NamedTuple):
    dtypes: tuple[torch.dtype, ...]
    epsilons: int  # See `Tolerance`.
    reason: str


# The difference grows through layers and time steps, to 14 epsilons in these samples.
_STEPWISE = Rounding(
    FLOATS, 32, "Core multiplies by the input weights once on the CPU, and per time step elsewhere."
)
_FUSED_CELL = Rounding(HALVES, 4, "The fused cell rounds once, and the CPU after every operator.")
_WIDENED = Rounding(
    (torch.float16,), 4, "Higher orders are computed in float32, which the CPU does not do."
)
# Few samples are large enough to be widened.
_PRODUCT = Rounding(HALVES, 1, "A large product is summed in float32, in another order.")

# On a device that is held to the CPU's bits, everything else must have them.
ROUNDING = {
    "polygamma.polygamma_n_0": _WIDENED,
    "special.polygamma.special_polygamma_n_0": _WIDENED,
    "matmul": _PRODUCT,
    "__rmatmul__": _PRODUCT,
    "_foreach_mm": _PRODUCT,
    "nn.functional.conv_transpose3d": Rounding(
        HALVES, 1, "Its weight's gradient is rounded once, and so is nearer to the truth."
    ),
    "nn.RNN": _STEPWISE,
    "nn.GRU": _STEPWISE,
    "nn.LSTM": _STEPWISE,
    "nn.GRUCell": _FUSED_CELL,
    "nn.LSTMCell": _FUSED_CELL,
}

UNINITIALIZED = _names("empty empty_like empty_permuted empty_strided new_empty new_empty_strided")

# OpInfo seeds these itself and then restores the generators, which hides that they draw.
RANDOM = _names(
    """bernoulli cauchy exponential geometric log_normal multinomial normal normal.in_place
    normal.number_mean pca_lowrank rand_like randint randint_like randn randn_like svd_lowrank
    uniform nn.functional.alpha_dropout nn.functional.dropout nn.functional.dropout2d
    nn.functional.dropout3d nn.functional.feature_alpha_dropout.with_train
    nn.functional.fractional_max_pool2d nn.functional.fractional_max_pool3d
    nn.functional.multi_head_attention_forward nn.functional.rrelu
    nn.functional.scaled_dot_product_attention"""
)

# The CPU's kernels write `out` as if it had no gaps, so that form has no reference.
IGNORE_STRIDES_OF_OUT = ("narrow_copy", "nn.functional.avg_pool3d", "nn.functional.gelu")


def tolerance_for(name: str, dtype: torch.dtype) -> Tolerance:
    rounding = ROUNDING.get(name)
    return Tolerance(
        epsilons=rounding.epsilons if rounding and dtype in rounding.dtypes else 0,
        uninitialized=name in UNINITIALIZED,
        random=name in RANDOM,
    )


def pin_host_arguments(op: Any, call: Call) -> Call:
    """Keeps on the CPU what CUDA wants there."""
    if op.name == "tensor_split" and torch.is_tensor(call.args[1]):
        call.args = (call.args[0], Placed(call.args[1]), *call.args[2:])
    return call


def pin_options(kwargs: dict[str, Any], dtype: torch.dtype) -> dict[str, Any]:
    """Spells out what `linear_cross_entropy` would choose by the type of the device.

    In half precision, PyTorch's Python code picks a more accurate method for the CPU.
    """
    options: Any = kwargs.get("options")
    if dtype not in HALVES or not hasattr(options, "acc_policy"):
        return kwargs
    chosen = {"acc_dtype": options.acc_dtype or torch.float32}
    if options.acc_policy == "auto":
        chosen["acc_policy"] = "compact"
    if options.chunking_method == "auto" and options.batch_chunk_size is None:
        chosen["chunking_method"] = "aspect_ratio"
    return kwargs | {"options": dataclasses.replace(options, **chosen)}


def pin_driver(op: Any, call: Call) -> Call:
    """Avoids `lstsq`'s `gelsy` driver in older versions, where the CPU's result varies by run."""
    if op.name == "linalg.lstsq" and torch.__version__ < "2.16":
        call.args, call.kwargs = map_leaves(
            lambda leaf: "gelsd" if isinstance(leaf, str) and leaf == "gelsy" else leaf,
            (call.args, call.kwargs),
        )
    return call
