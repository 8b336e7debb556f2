"""OpInfo's largest samples in other layouts, mixed dtypes, larger sizes and other modes."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from ..probes import Probe
from . import samples
from .observing import Calls, Observer, observing, tensors_in
from .operators import bind, samples_of, swept_operators

_SAMPLES = 12
_ENLARGED_ELEMENTS = 2**16
Change = Callable[[Tensor], Tensor]


def _largest(op: Any, dtype: torch.dtype) -> list[tuple[int, samples.Arguments]]:
    def size(numbered: tuple[int, samples.Arguments]) -> int:
        return sum(each.numel() for each in tensors_in(numbered[1]))

    return sorted(enumerate(samples_of(op, dtype)), key=size, reverse=True)[:_SAMPLES]


def _transposed(tensors: list[Tensor]) -> Change | None:
    if all(each.dim() < 2 or each.layout != torch.strided for each in tensors):
        return None
    return lambda x: x.mT.contiguous().mT if x.dim() >= 2 and x.layout == torch.strided else x


def _channels_last(tensors: list[Tensor]) -> Change | None:
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}
    if not tensors or tensors[0].dim() not in formats or tensors[0].layout != torch.strided:
        return None
    return lambda x: x.contiguous(memory_format=formats[x.dim()]) if x.dim() in formats else x


def _mixed(first: torch.dtype, others: torch.dtype, tensors: list[Tensor]) -> Change | None:
    floats = [each for each in tensors if each.is_floating_point() and each.layout == torch.strided]
    if len(floats) < 2:
        return None
    dtypes = iter([first, *[others] * len(tensors)])
    return lambda x: x.to(next(dtypes)) if x.is_floating_point() else x


def _short_indices(tensors: list[Tensor]) -> Change | None:
    if all(each.dtype != torch.int64 for each in tensors):
        return None
    return lambda x: x.int() if x.dtype == torch.int64 else x


def _enlarged(tensors: list[Tensor]) -> Change | None:
    """Repeats the rows of each tensor that has as many as the first, so that a temporary shows."""
    if not tensors or tensors[0].dim() == 0 or any(t.layout != torch.strided for t in tensors):
        return None
    rows = len(tensors[0])
    largest = max(each.numel() for each in tensors)
    if tensors[0].numel() == 0 or largest >= _ENLARGED_ELEMENTS:
        return None
    if len({each.dim() for each in tensors}) > 1 and any(1 in each.shape for each in tensors):
        return None  # The rows of one might broadcast against those of another.
    times = min(_ENLARGED_ELEMENTS // largest, 512)
    return lambda x: torch.cat([x] * times) if x.dim() > 0 and len(x) == rows else x


# Each is given a sample's tensors, and returns how to change them, or `None` if it does not apply.
_CHANGES: dict[str, tuple[torch.dtype, Callable[[list[Tensor]], Change | None]]] = {
    "transposed": (torch.float32, _transposed),
    "channels last": (torch.float32, _channels_last),
    "channels last in float16": (torch.float16, _channels_last),
    "float16 with float32": (torch.float32, partial(_mixed, torch.float16, torch.float32)),
    "float32 with bfloat16": (torch.float32, partial(_mixed, torch.float32, torch.bfloat16)),
    "int32 indices": (torch.float32, _short_indices),
    "enlarged": (torch.float32, _enlarged),
    "enlarged in bfloat16": (torch.bfloat16, _enlarged),
    "enlarged in bool": (torch.bool, _enlarged),
}
# Their work grows with a power of the rows.
_NOT_ENLARGED = ("combinations", "cartesian_prod", "meshgrid", "kron", "block_diag", "linalg.pinv")


def _run_changed(op: Any, form: str) -> Calls:
    dtype, find_change = _CHANGES[form]
    with observing() as observer:
        for number, on_cpu in _largest(op, dtype):
            if change := find_change(tensors_in(on_cpu)):
                arguments = samples.to_cuda(on_cpu, change)
                observer.both_ways(str(number), bind(op, arguments), arguments)
    return observer.calls


@contextlib.contextmanager
def _deterministic() -> Iterator[None]:
    torch._C._set_deterministic_algorithms(True)  # The public function imports the compiler.
    try:
        yield
    finally:
        torch._C._set_deterministic_algorithms(False)


def _run_deterministic(op: Any) -> Calls:
    with observing() as observer:
        for number, on_cpu in _largest(op, torch.float32):
            arguments = samples.to_cuda(on_cpu)
            with _deterministic():
                observer.both_ways(str(number), bind(op, arguments), arguments)
    return observer.calls


def _run_autocast(op: Any, dtype: torch.dtype) -> Calls:
    with observing() as observer:
        for number, on_cpu in _largest(op, dtype):
            arguments = samples.to_cuda(on_cpu)
            function = torch.autocast("cuda", torch.float16)(bind(op, arguments))
            observer.both_ways(str(number), function, arguments)
    return observer.calls


def _observe_out(observer: Observer, op: Any, name: str, on_cpu: samples.Arguments) -> None:
    try:
        expected = op(*on_cpu[0], **on_cpu[1])
    except Exception:  # The CPU gives the outputs' shapes.
        return
    if not tensors_in(expected) or any(t.layout != torch.strided for t in tensors_in(expected)):
        return
    if isinstance(expected, tuple):
        expected = tuple(expected)
    for kind, make in (("sized", torch.empty_like), ("empty", lambda x: x.new_empty(0))):
        args, kwargs = samples.to_cuda(on_cpu)
        kwargs["out"] = samples.to_cuda(tree_map_only(Tensor, make, expected))
        kwargs.pop("device", None)  # `out` tells it.
        observer.call(f"{name} {kind}", partial(op, *args, **kwargs), args)


def _run_out(op: Any) -> Calls:
    with observing() as observer, torch.no_grad():
        for number, on_cpu in _largest(op, torch.float32)[:4]:
            _observe_out(observer, op, str(number), on_cpu)
    return observer.calls


def _run_in_place(op: Any) -> Calls:
    with observing() as observer, torch.no_grad():
        for number, on_cpu in _largest(op, torch.float32)[:4]:
            args, kwargs = samples.to_cuda(on_cpu)
            observer.call(str(number), partial(op.inplace_variant, *args, **kwargs), args)
    return observer.calls


def probes() -> Iterator[Probe]:
    for name, op in swept_operators().items():
        for form in _CHANGES:
            if not (form.startswith("enlarged") and name.startswith(_NOT_ENLARGED)):
                yield Probe(f"{name} {form}", partial(_run_changed, op, form))
        yield Probe(f"{name} deterministic", partial(_run_deterministic, op))
        yield Probe(f"{name} autocast", partial(_run_autocast, op, torch.float32))
        yield Probe(f"{name} autocast of float16", partial(_run_autocast, op, torch.float16))
        if op.supports_out:
            yield Probe(f"{name} out", partial(_run_out, op))
        if op.inplace_variant is not None:
            yield Probe(f"{name} in place", partial(_run_in_place, op))
