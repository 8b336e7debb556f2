"""Triton kernels on the device, against the CPU's operators and Triton's interpreters."""

import functools
import importlib
import importlib.util
import os
import subprocess
import sys
import timeit
from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl

import openreg
from benchmarks.speed import fastest
from benchmarks.table import header, row
from benchmarks.workloads import Step


def add_blocks(a: tl.tensor, b: tl.tensor, target: tl.tensor, count: tl.int32) -> None:
    places = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    inside = places < count
    tl.store(target + places, tl.load(a + places, inside) + tl.load(b + places, inside), inside)


def softmax_rows(
    source: tl.tensor, target: tl.tensor, columns: tl.int32, block: tl.constexpr
) -> None:
    lanes = tl.arange(0, block)
    places = tl.program_id(0) * columns + lanes
    values = tl.load(source + places, lanes < columns, -float("inf"))
    powers = tl.exp(values - tl.max(values))
    tl.store(target + places, powers / tl.sum(powers), lanes < columns)


def multiply_tiles(
    a: tl.tensor, b: tl.tensor, target: tl.tensor, size: tl.constexpr, tile: tl.constexpr
) -> None:
    rows = (tl.program_id(0) * tile + tl.arange(0, tile))[:, None] * size
    columns = (tl.program_id(1) * tile + tl.arange(0, tile))[None, :]
    total = tl.zeros((tile, tile), tl.float32)
    for start in range(0, size, tile):
        inner = start + tl.arange(0, tile)
        left = tl.load(a + rows + inner[None, :])
        total = tl.dot(left, tl.load(b + inner[:, None] * size + columns), total)
    tl.store(target + rows + columns, total)


def transpose_tiles(source: tl.tensor, target: tl.tensor, size: tl.int32) -> None:
    rows = (tl.program_id(0) * 32 + tl.arange(0, 32))[:, None]
    columns = (tl.program_id(1) * 32 + tl.arange(0, 32))[None, :]
    tl.store(target + columns * size + rows, tl.load(source + rows * size + columns))


@triton.jit  # type: ignore[untyped-decorator]
def _compose(
    scale: tl.tensor, shift: tl.tensor, later_scale: tl.tensor, later_shift: tl.tensor
) -> Any:
    return scale * later_scale, shift * later_scale + later_shift


def scan_rows(scales: tl.tensor, shifts: tl.tensor, target: tl.tensor) -> None:
    places = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    pair = tl.load(scales + places), tl.load(shifts + places)
    tl.store(target + places, tl.associative_scan(pair, 0, _compose)[1])


def sum_one_by_one(source: tl.tensor, target: tl.tensor, columns: tl.int32) -> None:
    first, total = tl.program_id(0) * columns, 0.0
    for place in range(first, first + columns):
        total += tl.load(source + place)
        tl.store(target + place, total)


# Each of these gives a launch, and the CPU's operator that it has been checked against.
Wrap = Callable[[Any], Any]


def add(wrap: Wrap, device: str) -> tuple[Step, Step]:
    x, y = torch.randn(2, 2**20)
    target = torch.empty_like(x, device=device)
    eager = functools.partial(torch.add, x, y, out=torch.empty_like(x))  # Without page faults.
    arguments = x.to(device), y.to(device), target, len(x)
    return _checked(functools.partial(wrap(add_blocks)[(1024,)], *arguments), target, eager)


def softmax(wrap: Wrap, device: str) -> tuple[Step, Step]:
    x = torch.randn(512, 1000)
    source, target = x.to(device), torch.empty_like(x, device=device)
    launch = functools.partial(wrap(softmax_rows)[(512,)], source, target, 1000, 1024)
    return _checked(launch, target, lambda: x.softmax(-1))


def matmul(wrap: Wrap, device: str) -> tuple[Step, Step]:
    x = torch.randn(256, 256)
    source, target = x.to(device), torch.empty_like(x, device=device)
    launch = functools.partial(wrap(multiply_tiles)[(8, 8)], source, source, target, 256, 32)
    return _checked(launch, target, lambda: x @ x)


def transpose(wrap: Wrap, device: str) -> tuple[Step, Step]:
    x = torch.randn(1024, 1024)
    source, target = x.to(device), torch.empty_like(x, device=device)
    launch = functools.partial(wrap(transpose_tiles)[(32, 32)], source, target, 1024)
    return _checked(launch, target, x.T.contiguous)


def scan(wrap: Wrap, device: str) -> tuple[Step, Step]:
    """A linear recurrence whose factors are ones, and so a cumulative sum."""
    x = torch.randn(512, 1024)
    target = torch.empty_like(x, device=device)
    arguments = torch.ones_like(target), x.to(device), target
    launch = functools.partial(wrap(scan_rows)[(512,)], *arguments)
    return _checked(launch, target, lambda: x.cumsum(-1))


def scalar_loop(wrap: Wrap, device: str) -> tuple[Step, Step]:
    x = torch.randn(64, 1000)
    source, target = x.to(device), torch.empty_like(x, device=device)
    launch = functools.partial(wrap(sum_one_by_one)[(64,)], source, target, 1000)
    return _checked(launch, target, lambda: x.cumsum(-1))


_KERNELS = {
    "Add of 1M elements": add,
    "Row softmax": softmax,
    "Product of 256": matmul,
    "Tiled transpose": transpose,
    "Scan of pairs": scan,
    "Scalar loop": scalar_loop,
}
# Triton's interpreter takes minutes over the others, which it runs an element at a time.
_INTERPRETED = (add, softmax, matmul, transpose)


def _checked(launch: Step, target: torch.Tensor, eager: Step) -> tuple[Step, Step]:
    launch()
    if not target.is_cpu:  # triton-viz computes no values.
        torch.testing.assert_close(target.cpu(), eager(), rtol=1e-4, atol=1e-4)
    return launch, eager


def _traced(function: Any) -> Any:
    return importlib.import_module("triton_viz").trace("sanitizer")(triton.jit(function))


def print_interpreted(build: str, is_traced: bool) -> None:
    launch, _ = globals()[build](_traced if is_traced else triton.jit, "cpu")
    print(timeit.timeit(launch, number=1))


def _interpreted(build: str, is_traced: bool) -> float:
    """Triton chooses its interpreter on import, so that needs a process of its own."""
    code = f"import {__name__} as m; m.print_interpreted({build!r}, {is_traced})"
    environment = os.environ | {"TRITON_INTERPRET": "1", "OMP_NUM_THREADS": "1"}
    return float(subprocess.check_output([sys.executable, "-c", code], env=environment).split()[-1])


def _against_interpreters(name: str, plain: float, checked: float) -> list[str]:
    traced = "not installed"
    if importlib.util.find_spec("triton_viz"):
        traced = f"{_interpreted(name, True) / checked:.0f}"
    return [f"{_interpreted(name, False) / plain:.0f}", traced]


def report(budget: float) -> None:
    own = "CPU", "Over the CPU", "Sanitized", "Gain from two threads"
    others = "`TRITON_INTERPRET=1` over ours", "triton-viz over ours, sanitized"
    header("Triton kernel", *own, *others)
    for title, build in _KERNELS.items():
        torch.set_num_threads(2)
        launch, eager = build(triton.jit, "openreg")
        threaded = fastest(launch)
        torch.set_num_threads(1)
        cpu, plain = fastest(eager), fastest(launch)
        with openreg.sanitize():
            checked = fastest(launch)
        ratios = [f"{each:.1f}" for each in (plain / cpu, checked / cpu, plain / threaded)]
        peers = ["", ""]
        if build in _INTERPRETED:
            peers = _against_interpreters(build.__name__, plain, checked)
        row(title, f"{cpu * 1e3:.2g} ms", *ratios, *peers)
