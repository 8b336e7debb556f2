"""Each module in torch's database, in training and in evaluation."""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

from ..outcome import describe
from ..probes import Probe
from . import samples
from .observing import Calls, Observer, observing

_DTYPES = (torch.float32, torch.float16, torch.bfloat16, torch.float64)
_SAMPLES = 16


def _observe(observer: Observer, name: str, module: Any, forward: Any, mode: str) -> None:
    args, kwargs = samples.to_cuda((forward.args, forward.kwargs))
    inputs = (args, kwargs, [p for p in module.parameters() if not torch.nn.parameter.is_lazy(p)])
    function = partial(module, *args, **kwargs)
    if mode == "autocast":
        function = torch.autocast("cuda", torch.float16)(function)
    with torch.no_grad() if mode == "inference" else contextlib.nullcontext():
        observer.both_ways(name, function, inputs)


def _run(info: Any, dtype: torch.dtype, mode: str) -> Calls:
    trains = mode != "inference"
    drawn = samples.draw(
        lambda: info.module_inputs_func(
            info, device="cpu", dtype=dtype, requires_grad=True, training=trains
        )
    )
    step = max(1, len(drawn) // _SAMPLES)
    with observing() as observer:
        for number in range(0, len(drawn), step):
            construction, forward = drawn[number].constructor_input, drawn[number].forward_input
            if forward is not None:
                module = info.module_cls(*construction.args, **construction.kwargs)
                _observe(
                    observer, str(number), module.to("cuda", dtype).train(trains), forward, mode
                )
    return observer.calls


def probes() -> Iterator[Probe]:
    for info in samples.database("common_modules", "module_db"):
        for dtype in _DTYPES:
            for mode in ("training", "inference"):
                yield Probe(
                    f"{info.name} {describe(dtype)} {mode}", partial(_run, info, dtype, mode)
                )
        yield Probe(f"{info.name} autocast", partial(_run, info, torch.float32, "autocast"))
