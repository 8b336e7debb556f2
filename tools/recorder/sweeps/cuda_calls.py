"""Calls that only CUDA takes, or only CUDA checks, and that OpInfo does not draw for the CPU."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, distributions

from ..outcome import describe
from ..probes import Probe
from .cases import Case, probes_from, zeros

_FLOATS = (torch.float32, torch.float16, torch.bfloat16, torch.float64)
_E4M3, _E5M2 = torch.float8_e4m3fn, torch.float8_e5m2


def _identity(size: int) -> Tensor:
    return torch.eye(size).cuda()


def _solvers() -> Iterator[Case]:
    for driver in (None, "gesvd", "gesvdj", "gesvda", "gesdd"):
        yield f"svd {driver}", partial(torch.linalg.svd, _identity(4), driver=driver)
        yield f"svdvals {driver}", partial(torch.linalg.svdvals, _identity(4), driver=driver)
    for name in ("lu", "lu_factor_ex"):
        yield name, partial(getattr(torch.linalg, name), _identity(4), pivot=False)
    for driver in (None, "gels", "gelsy", "gelsd", "gelss"):
        call = partial(torch.linalg.lstsq, _identity(4)[:, :3], zeros(4, 2), driver=driver)
        yield f"lstsq {driver}", call


def _integer_products() -> Iterator[Case]:
    for rows, inner, columns in itertools.product((16, 17, 32), (0, 8, 12), (8, 12)):
        left, right = zeros(rows, inner, dtype=torch.int8), zeros(inner, columns, dtype=torch.int8)
        yield f"{rows},{inner},{columns}", partial(torch._int_mm, left, right)
    for dtype in (torch.uint8, torch.int32):
        left, right = zeros(32, 8, dtype=dtype), zeros(8, 8, dtype=torch.int8)
        yield describe(dtype), partial(torch._int_mm, left, right)


def _scaled_product(
    shape: tuple[int, int, int] = (32, 64, 48),
    dtypes: tuple[torch.dtype, torch.dtype] = (_E4M3, _E4M3),
    layouts: str = "rc",
    scales: str = "tensor",
    bias: torch.dtype | None = None,
    out_dtype: torch.dtype | None = torch.bfloat16,
) -> "partial[Any]":
    rows, inner, columns = shape
    left, right = [
        zeros(*size, dtype=dtype) if layout == "r" else zeros(*size[::-1], dtype=dtype).t()
        for size, dtype, layout in zip(
            ((rows, inner), (inner, columns)), dtypes, layouts, strict=True
        )
    ]
    sizes = {"tensor": ((), ()), "row": ((rows, 1), (1, columns)), "flat": ((rows,), (columns,))}
    left_scale, right_scale = (zeros(*size) for size in sizes[scales])
    return partial(
        torch._scaled_mm,
        left,
        right,
        left_scale,
        right_scale,
        bias=None if bias is None else zeros(columns, dtype=bias),
        out_dtype=out_dtype,
    )


def _scaled_products() -> Iterator[Case]:
    variants: list[dict[str, Any]] = [
        {},
        *({"shape": each} for each in ((5, 64, 48), (32, 15, 48), (32, 64, 24), (0, 64, 48))),
        *({"dtypes": each} for each in itertools.product((_E4M3, _E5M2, torch.float16), repeat=2)),
        *({"layouts": each} for each in ("rr", "cc", "cr")),
        *({"scales": each} for each in ("row", "flat")),
        *({"out_dtype": each} for each in (None, torch.float32, torch.float16)),
        *({"scales": "row", "out_dtype": each} for each in (None, torch.float32, torch.float16)),
        *(
            {"bias": bias, "out_dtype": out}
            for bias, out in itertools.product(_FLOATS[:3], repeat=2)
        ),
    ]
    return ((str(each), _scaled_product(**each)) for each in variants)


def _wider_products() -> Iterator[Case]:
    for dtype, result in itertools.product(_FLOATS, repeat=2):
        name = f"{describe(dtype)} to {describe(result)}"
        matrix, batch = zeros(8, 8, dtype=dtype), zeros(2, 8, 8, dtype=dtype)
        yield f"mm {name}", partial(torch.mm, matrix, matrix, out_dtype=result)
        yield f"bmm {name}", partial(torch.bmm, batch, batch, out_dtype=result)


def _normalizations() -> Iterator[Case]:
    for dtype, other in itertools.product(_FLOATS, repeat=2):
        name = f"{describe(dtype)} with {describe(other)}"
        image = zeros(4, 8, 64, 8, dtype=dtype, grad=True)
        weight, bias = (zeros(8, dtype=other, grad=True) for _ in range(2))
        mean, variance = zeros(8, dtype=other), zeros(8, dtype=other)
        yield f"layer {name}", partial(F.layer_norm, image, (8,), weight, bias)
        yield f"rms {name}", partial(F.rms_norm, image, (8,), weight)
        yield f"group {name}", partial(F.group_norm, image, 2, weight, bias)
        yield f"instance {name}", partial(F.instance_norm, image, None, None, weight, bias)
        for trains in (False, True):
            call = partial(F.batch_norm, image, mean, variance, weight, bias, trains)
            yield f"batch {trains} {name}", call
        for function in (torch.softmax, torch.log_softmax, torch.sum, torch.mean, torch.cumsum):
            yield f"{function.__name__} {name}", partial(function, image, -1, dtype=other)


def _samplers() -> Iterator[Case]:
    kinds = (distributions.Beta, distributions.Gamma, distributions.Binomial)
    for dtype in _FLOATS:
        ones = torch.ones(64, dtype=dtype).cuda()
        for kind in kinds:
            yield (
                f"{kind.__name__} {describe(dtype)}",
                partial(kind(ones, ones, validate_args=False).sample),
            )
        dirichlet = distributions.Dirichlet(ones, validate_args=False)
        yield f"Dirichlet {describe(dtype)}", partial(dirichlet.sample)
        yield f"poisson {describe(dtype)}", partial(torch.poisson, ones)
        yield f"gamma gradient {describe(dtype)}", partial(torch._standard_gamma_grad, ones, ones)
        yield (
            f"dirichlet gradient {describe(dtype)}",
            partial(torch._dirichlet_grad, ones, ones, ones),
        )
    yield "geometric bool", partial(Tensor.geometric_, zeros(2, dtype=torch.bool), 0.5)
    yield "randn_like csr", partial(torch.randn_like, torch.eye(2).to_sparse_csr().cuda())
    for size in (10, 1000, 100_000, 3_000_000):
        yield f"randperm {size}", partial(torch.randperm, size, device="cuda")


def _fused_steps() -> Iterator[Case]:
    for name in ("_fused_adam_", "_fused_adamw_"):
        for dtypes in itertools.product((torch.float32, torch.bfloat16), repeat=3):
            weight, gradient, state = dtypes
            lists = [[zeros(64, dtype=each)] for each in (weight, gradient, state, state)]
            settings = {"lr": 0.1, "beta1": 0.9, "beta2": 0.9, "weight_decay": 0.0, "eps": 1e-8}
            call = partial(
                getattr(torch, name),
                *lists,
                [],
                [zeros()],
                **settings,
                amsgrad=False,
                maximize=False,
            )
            yield f"{name} {' '.join(map(describe, dtypes))}", call


def _transforms() -> Iterator[Case]:
    for dtype, size in itertools.product(_FLOATS, (24, 32)):
        for name in ("fft", "rfft", "irfft", "fft2"):
            call = partial(getattr(torch.fft, name), zeros(size, size, dtype=dtype))
            yield f"{name} {size} {describe(dtype)}", call


def _indexing() -> Iterator[Case]:
    """At sizes where CUDA's kernels sort."""
    for count in (100, 3072, 3073, 50_000):
        positions = torch.arange(count).remainder(500).cuda()
        for dtype in (torch.float32, torch.bfloat16):
            name, table = f"{count} {describe(dtype)}", zeros(500, 64, dtype=dtype, grad=True)
            yield f"embedding {name}", partial(F.embedding, positions, table)
            yield f"index {name}", partial(Tensor.__getitem__, table, positions)
            yield f"index_select {name}", partial(torch.index_select, table, 0, positions)
            for mode in ("sum", "mean", "max"):
                call = partial(F.embedding_bag, positions.view(1, -1), table, mode=mode)
                yield f"embedding_bag {mode} {name}", call


def _orderings() -> Iterator[Case]:
    shapes = ((100_000,), (3_000_000,), (64, 4096), (64, 5000), (3, 150_000), (2, 1_100_000))
    for shape, dtype in itertools.product(shapes, (torch.float32, torch.bfloat16, torch.int64)):
        name, values = f"{shape} {describe(dtype)}", zeros(*shape, dtype=dtype)
        yield f"sort {name}", partial(torch.sort, values)
        yield f"sort first {name}", partial(torch.sort, values, 0)
        yield f"topk {name}", partial(torch.topk, values, 50)
        yield f"topk half {name}", partial(torch.topk, values, shape[-1] // 2)
        yield f"kthvalue {name}", partial(torch.kthvalue, values, 50)
        yield f"median {name}", partial(torch.median, values)
        yield f"cumsum {name}", partial(torch.cumsum, values, -1)


def _reductions() -> Iterator[Case]:
    shapes = ((3_000_000,), (70_000, 48), (48, 70_000), (600, 64, 90), (16, 3, 200, 200))
    for shape, dtype in itertools.product(shapes, (torch.float32, torch.bfloat16, torch.bool)):
        values = zeros(*shape, dtype=dtype)
        for dim, name in itertools.product(
            (None, 0, -1), ("sum", "amax", "argmax", "mean", "var", "any")
        ):
            yield (
                f"{name} {dim} {shape} {describe(dtype)}",
                partial(getattr(torch, name), values, dim=dim),
            )


def probes() -> Iterator[Probe]:
    makers = (
        _solvers,
        _integer_products,
        _scaled_products,
        _wider_products,
        _normalizations,
        _samplers,
        _fused_steps,
        _transforms,
        _indexing,
        _orderings,
        _reductions,
    )
    return probes_from({each.__name__.lstrip("_"): each for each in makers})
