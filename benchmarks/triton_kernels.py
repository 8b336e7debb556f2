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


def softmax(wrap: Callable[[Any], Any], device: str) -> tuple[Step, Step]:
    """A launch, and the CPU's operator that it has been checked against."""
    x = torch.randn(512, 1000)
    source, target = x.to(device), torch.empty_like(x, device=device)
    launch = functools.partial(wrap(softmax_rows)[(512,)], source, target, 1000, 1024)
    return _checked(launch, target, lambda: x.softmax(-1))


def matmul(wrap: Callable[[Any], Any], device: str) -> tuple[Step, Step]:
    x = torch.randn(256, 256)
    source, target = x.to(device), torch.empty_like(x, device=device)
    launch = functools.partial(wrap(multiply_tiles)[(8, 8)], source, source, target, 256, 32)
    return _checked(launch, target, lambda: x @ x)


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


def report(budget: float) -> None:
    torch.set_num_threads(1)
    others = "`TRITON_INTERPRET=1` over ours", "triton-viz over ours, sanitized"
    header("Triton kernel", "CPU", "Over the CPU", "Sanitized", *others)
    for build in (softmax, matmul):
        launch, eager = build(triton.jit, "openreg")
        cpu, plain, name = fastest(eager), fastest(launch), build.__name__
        with openreg.sanitize():
            checked = fastest(launch)
        interpreted, traced = _interpreted(name, False) / plain, "not installed"
        if importlib.util.find_spec("triton_viz"):
            traced = f"{_interpreted(name, True) / checked:.0f}"
        ratios = f"{plain / cpu:.1f}", f"{checked / cpu:.1f}", f"{interpreted:.0f}"
        row(name, f"{cpu * 1e3:.2g} ms", *ratios, traced)
