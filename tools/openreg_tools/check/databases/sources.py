"""The databases, and reproducible samples from them."""

import random
import warnings
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch

# Importing the databases freezes the flags of `torch.backends` for the whole process. Leaving
# this block thaws them.
with getattr(torch.backends, "__allow_nonbracketed_mutation")(), warnings.catch_warnings():
    warnings.simplefilter("ignore")
    from torch.testing._internal import common_methods_invocations as infos
    from torch.testing._internal.common_modules import module_db
    from torch.testing._internal.common_optimizers import optim_db

__all__ = ["module_db", "optim_db"]

T = TypeVar("T")

foreach_op_db = [
    op
    for kind in ("unary", "binary", "pointwise", "reduce", "other")
    for op in getattr(infos, f"foreach_{kind}_op_db")
]

DTYPES = (
    torch.float32,
    torch.float64,
    torch.float16,
    torch.bfloat16,
    torch.complex64,
    torch.int64,
    torch.uint8,
    torch.bool,
)


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def cpu_dtypes(info: Any) -> list[torch.dtype]:
    return [dtype for dtype in DTYPES if dtype in info.supported_dtypes("cpu")]


# OpInfo lists CPU dtypes for the jiterator, which runs on CUDA alone.
OPERATORS = [op for op in infos.op_db if cpu_dtypes(op) and not op.name.startswith("jiterator_")]

_BY_NAME = {op.full_name: op for op in (*OPERATORS, *foreach_op_db)} | {
    info.name: info for info in list[Any]((*module_db, *optim_db))
}


def is_differentiable(op: Any, dtype: torch.dtype) -> bool:
    has_gradients = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    return bool(has_gradients) and (dtype.is_floating_point or dtype.is_complex)


def implementations(info: Any) -> dict[str, dict[str, bool]]:
    """An optimizer's implementations, each with all of the flags, as defaults depend on devices."""
    flags = [flag for flag in ("foreach", "fused") if flag in info.supported_impls]
    off = dict.fromkeys(flags, False)
    return {"loop": off} | {flag: off | {flag: True} for flag in flags}


# The arguments of a sweep's checks, by the name that `@check(database=...)` gives.
CASES: dict[str, list[tuple[str, ...]]] = {
    "operators": [(op.full_name, dtype_name(each)) for op in OPERATORS for each in cpu_dtypes(op)],
    "gradients": [
        (op.full_name, dtype_name(dtype))
        for op in OPERATORS
        for dtype in cpu_dtypes(op)
        if dtype in (torch.float32, torch.complex64) and is_differentiable(op, dtype)
    ],
    "foreach": [(op.full_name,) for op in foreach_op_db],
    "operators and foreach": [(op.full_name,) for op in (*OPERATORS, *foreach_op_db)],
    "modules": [(info.name,) for info in module_db],
    "optimizers": [(info.name, each) for info in optim_db for each in implementations(info)],
}


def find(name: str) -> Any:
    """The entry for an operator, a module or an optimizer."""
    return _BY_NAME[name]


def generate(make: Callable[..., Iterable[Any]], *args: Any, **kwargs: Any) -> list[Any]:
    """What a database's generator yields, the same in every run."""
    torch.default_generator.manual_seed(0)
    random.seed(0)
    np.random.seed(0)
    return list(make(*args, **kwargs))


def samples_of(
    op: Any, dtype: torch.dtype, differentiable: bool = True, **options: Any
) -> list[Any]:
    """An OpInfo's samples, on the CPU. If `differentiable`, they require what gradients it has."""
    requires_grad = differentiable and is_differentiable(op, dtype)
    samples = generate(op.sample_inputs_func, op, "cpu", dtype, requires_grad, **options)
    if op.name == "grid_sampler_3d":  # Its large samples take as long as all other operators.
        return [sample for sample in samples if sample.input.numel() < 100_000]
    return samples


def pick(items: Sequence[T], count: int | None, key: str) -> list[T]:
    """At most `count` of `items`, or all, in order. The choice depends on nothing but `key`."""
    chooser = random.Random(zlib.crc32(key.encode()))
    chosen = chooser.sample(range(len(items)), min(count or len(items), len(items)))
    return [items[index] for index in sorted(chosen)]
