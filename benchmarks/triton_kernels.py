"""Triton kernels on the device, against the CPU's operators and Triton's interpreters."""

import functools
import importlib
import importlib.util
import timeit
from collections.abc import Callable
from typing import Any

import torch

import openreg
from benchmarks.speed import fastest
from benchmarks.table import header, row
from benchmarks.workloads import Step

if importlib.util.find_spec("triton"):
    tl: Any = importlib.import_module("triton.language")


def softmax_rows(source: Any, target: Any, columns: Any, block: "tl.constexpr") -> None:
    lanes = tl.arange(0, block)
    places = tl.program_id(0) * columns + lanes
    values = tl.load(source + places, lanes < columns, -float("inf"))
    powers = tl.exp(values - tl.max(values))
    tl.store(target + places, powers / tl.sum(powers), lanes < columns)


def multiply_tiles(a: Any, b: Any, target: Any, size: Any, tile: "tl.constexpr") -> None:
    rows = (tl.program_id(0) * tile + tl.arange(0, tile))[:, None] * size
    columns = (tl.program_id(1) * tile + tl.arange(0, tile))[None, :]
    total = tl.zeros((tile, tile), tl.float32)
    for start in range(0, size, tile):
        inner = start + tl.arange(0, tile)
        left = tl.load(a + rows + inner[None, :])
        total = tl.dot(left, tl.load(b + inner[:, None] * size + columns), total)
    tl.store(target + rows + columns, total)


def _plain(function: Any) -> Any:
    """Triton would read the other annotations as its own types."""
    function.__annotations__ = {
        name: kind for name, kind in function.__annotations__.items() if kind == "tl.constexpr"
    }
    return function


def softmax(wrap: Callable[[Any], Any], device: str) -> tuple[Step, Step]:
    """A launch, and the CPU's operator that it has been checked against."""
    x = torch.randn(512, 1000)
    source, target = x.to(device), torch.empty_like(x, device=device)
    launch = functools.partial(wrap(_plain(softmax_rows))[(512,)], source, target, 1000, 1024)
    return _checked(launch, target, lambda: x.softmax(-1))


def matmul(wrap: Callable[[Any], Any], device: str) -> tuple[Step, Step]:
    x = torch.randn(256, 256)
    source, target = x.to(device), torch.empty_like(x, device=device)
    launch = functools.partial(
        wrap(_plain(multiply_tiles))[(8, 8)], source, source, target, 256, 32
    )
    return _checked(launch, target, lambda: x @ x)


def _checked(launch: Step, target: torch.Tensor, eager: Step) -> tuple[Step, Step]:
    launch()
    if not target.is_cpu:  # triton-viz computes no values.
        torch.testing.assert_close(target.cpu(), eager(), rtol=1e-4, atol=1e-4)
    return launch, eager


def report(budget: float) -> None:
    if not importlib.util.find_spec("triton"):
        return
    torch.set_num_threads(1)
    jit = importlib.import_module("triton").jit
    interpreter = importlib.import_module("triton.runtime.interpreter").InterpretedFunction
    times = {}
    for build in (softmax, matmul):
        launch, eager = build(jit, "openreg")
        plain = fastest(launch)
        with openreg.sanitize():
            times[build] = fastest(eager), plain, fastest(launch)

    header(
        "Triton kernel",
        "CPU",
        "Over the CPU",
        "Sanitized",
        "`TRITON_INTERPRET=1` over ours",
        "triton-viz over ours, sanitized",
    )
    for build, (cpu, plain, checked) in times.items():  # Last, since they patch the language.
        interpreted = timeit.timeit(build(interpreter, "cpu")[0], number=1)
        traced = "not installed"
        if importlib.util.find_spec("triton_viz"):
            trace = importlib.import_module("triton_viz").trace("sanitizer")
            launch, _ = build(lambda function, trace=trace: trace(jit(function)), "cpu")  # type: ignore[misc]
            traced = f"{timeit.timeit(launch, number=1) / checked:.0f}"
        ratios = f"{plain / cpu:.1f}", f"{checked / cpu:.1f}", f"{interpreted / plain:.0f}"
        row(build.__name__, f"{cpu * 1e3:.2g} ms", *ratios, traced)
