"""When two values differ by more than rounding explains."""

import ctypes
import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from openreg_tools.reference.calls import span_of

# Relative to the element plus the tensor's typical element, since a sum that cancels is as inexact
# as its neighbours. A fixed absolute tolerance would pass any gradient that is small.
_RTOL = {torch.float64: 1e-7, torch.float32: 3e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}
_SINGLE = torch.finfo(torch.float32)
_BITS = {each.itemsize: each for each in (torch.int8, torch.int16, torch.int32, torch.int64)}
_SAMPLE = 4096
# How many roundings of its inputs a kernel's own roundings may be worth.
_ROUNDINGS = 32
_JITTERED_RUNS = 2

Result = TypeVar("Result")

_memcmp = ctypes.CDLL(None).memcmp  # Several times as fast as `torch.equal`.
_memcmp.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t


class Mismatch(NamedTuple):
    text: str
    rtol: float = 0
    atol: float = 0


def is_inexact(value: Any) -> bool:
    return isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())


def widened(value: Any) -> Any:
    """A tensor or a dtype in double precision. Anything else stays as it is."""
    dtype = value.dtype if isinstance(value, Tensor) else value
    if not isinstance(dtype, torch.dtype) or not (dtype.is_floating_point or dtype.is_complex):
        return value
    wide = torch.complex128 if dtype.is_complex else torch.float64
    return value.to(wide) if isinstance(value, Tensor) else wide


def jittered(
    value: Any, generator: torch.Generator, rounds_inside: bool, dtype: torch.dtype | None
) -> Any:
    """Widened, and moved as by one rounding in float32, in which devices accumulate.

    A kernel that `rounds_inside` keeps some intermediate results in its inputs' precision. That
    is `dtype`'s, if one is given for values that have been widened already.
    """
    if not is_inexact(value) or value.layout != torch.strided:
        return widened(value)
    signs = (
        torch.randint(2, value.shape, generator=generator, dtype=torch.float64, device="cpu") * 2
        - 1
    )
    own = torch.finfo(dtype or value.dtype).eps
    epsilon = max(min(own, _SINGLE.eps), 2 * own / _ROUNDINGS if rounds_inside else 0)
    return widened(value) * (1 + epsilon * signs)


def rerun_on_cpu(
    run: Callable[[Callable[[Any], Any]], Result],
    rounds_inside: bool,
    dtype: torch.dtype | None = None,
) -> list[Result]:
    """How far rounding alone can move a result. `run` converts each input, and computes on the CPU.

    The first is the result in double precision, and the others are from jittered inputs.
    """
    generator = torch.Generator().manual_seed(0)
    jitter = functools.partial(
        jittered, generator=generator, rounds_inside=rounds_inside, dtype=dtype
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [run(widened), *(run(jitter) for _ in range(_JITTERED_RUNS))]


def _typical(sizes: Tensor) -> float:
    """The median of those that are finite and not zero."""
    flat = sizes.flatten()
    for part in (flat[:: flat.numel() // _SAMPLE | 1], flat):
        if (kept := part[part.isfinite() & (part > 0)]).numel():
            return float(kept.median())
    return 0


def are_identical(a: Tensor, b: Tensor) -> bool:
    """Whether two CPU tensors have the same bits, as far as that is quick to tell."""
    if a.dtype != b.dtype or a.shape != b.shape or not a.layout == b.layout == torch.strided:
        return False
    if a._is_zerotensor() or b._is_zerotensor():  # They have no memory.
        return False
    a, b = a.resolve_conj().resolve_neg(), b.resolve_conj().resolve_neg()
    if a.is_contiguous() and b.is_contiguous():
        return a.is_cpu and b.is_cpu and not _memcmp(a.data_ptr(), b.data_ptr(), a.nbytes)
    if a.stride() == b.stride() and are_identical(span_of(a), span_of(b)):
        return True
    bits = _BITS.get(a.itemsize, a.dtype)
    return torch.equal(a.view(bits), b.view(bits))


def _is_explained(
    actual: Tensor, expected: Tensor, rtol: float, atol: float, reruns: Sequence[Tensor]
) -> Tensor:
    """Where the device is as near to the exact result as one can ask of this computation."""
    exact, *others = (each.to_dense() for each in reruns)
    noise = torch.zeros_like(exact.abs())
    for each in others:
        noise += (each - exact).abs().nan_to_num(0, 0)
    allowed = rtol * exact.abs() + atol + _ROUNDINGS * (noise + _typical(noise))
    allowed += 4 * _typical((expected - exact).abs())
    return (((actual - exact).abs() <= allowed) & exact.isfinite()) | (
        actual == exact.to(actual.dtype)
    )


def _describe(actual: Tensor, expected: Tensor, wrong: Tensor) -> str:
    wide = torch.complex128 if expected.is_complex() else torch.float64
    errors = (actual.to(wide) - expected.to(wide)).abs().nan_to_num(torch.inf, torch.inf)
    worst = tuple(map(int, torch.unravel_index(errors.where(wrong, -1).argmax(), wrong.shape)))
    return (
        f"differs in {int(wrong.sum()):,} of {wrong.numel():,} elements, "
        f"by up to {errors[worst]:.3g}: at {list(worst)} it is {actual[worst].item():.7g}, "
        f"and the CPU's is {expected[worst].item():.7g}"
    )


def compare(
    actual: Tensor, expected: Tensor, rtol: float | None, reruns: Sequence[Tensor] = ()
) -> Mismatch | None:
    """`reruns` are those of `rerun_on_cpu`."""
    if actual.shape != expected.shape:
        return Mismatch(
            f"has the shape {list(actual.shape)}, but the CPU's has {list(expected.shape)}"
        )
    actual, expected = actual.to_dense(), expected.to_dense()
    if not is_inexact(expected) or not is_inexact(actual):
        wrong = actual != expected
        return Mismatch(_describe(actual, expected, wrong)) if wrong.any() else None
    limits = max(map(torch.finfo, (actual.dtype, expected.dtype)), key=lambda each: each.eps)
    rtol = _RTOL.get(getattr(torch, limits.dtype), limits.eps) if rtol is None else rtol
    common = (
        torch.float32
        if limits.eps >= _SINGLE.eps and not expected.is_complex()
        else widened(expected.dtype)
    )
    actual, expected = actual.to(common), expected.to(common)
    # A subnormal number has few digits, and a device may flush float32's to zero.
    atol = rtol * _typical(expected.abs()) + max(
        limits.tiny * limits.eps, min(limits.tiny, _SINGLE.tiny)
    )
    wrong = ~torch.isclose(actual, expected, rtol, atol, equal_nan=True)
    if reruns and wrong.any():
        wrong &= ~_is_explained(actual, expected, rtol, atol, reruns)
    return Mismatch(_describe(actual, expected, wrong), rtol, atol) if wrong.any() else None
